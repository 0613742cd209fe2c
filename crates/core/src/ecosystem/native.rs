//! C and C++, with CMake or Meson. Setup configures, since that is when they download.

use super::{Ecosystem, NOTHING};
use crate::check::{Check, Commands};
use crate::detect::{Folder, quoted};

pub(super) const CMAKE: Ecosystem = Ecosystem {
    name: "CMake",
    manifests: &["CMakeLists.txt"],
    nests: true,
    ignored: &["/build-cmake/"],
    programs: &[("cmake", "install CMake, as with `apt install cmake` or `brew install cmake`")],
    test_runners: &["ctest"],
    detect: cmake,
    ..NOTHING
};

pub(super) const MESON: Ecosystem = Ecosystem {
    name: "Meson",
    manifests: &["meson.build"],
    nests: true,
    ignored: &["/build-meson/"],
    programs: &[("meson", "run `pipx install meson`")],
    test_runners: &["meson test"],
    detect: meson,
    ..NOTHING
};

/// Another ecosystem's build calls CMake or Meson itself, with settings of its own.
fn is_part_of_a_package(folder: &Folder<'_>) -> bool {
    let pyproject = folder.text("pyproject.toml");
    pyproject.contains("build-backend") || folder.has_any(&["Cargo.toml", "Package.swift"])
}

fn cmake(folder: &Folder<'_>) -> Commands {
    if is_part_of_a_package(folder) {
        return Commands::default();
    }
    let mut setup = "cmake -S . -B build-cmake".to_owned();
    let top = folder.text("CMakeLists.txt");
    let options = top.lines().filter_map(|line| {
        let (command, arguments) = line.split_once('(')?;
        arguments
            .split_whitespace()
            .next()
            .filter(|_| command.trim().eq_ignore_ascii_case("option"))
    });
    // Many projects build their tests only on request.
    let turns_tests_on = |name: &&str| {
        ["TEST", "TESTS", "TESTING"].iter().any(|end| name.ends_with(end))
            && ["$", "NO_", "DISABLE", "SKIP", "FUZZ", "CUDA", "VALGRIND"]
                .iter()
                .all(|word| !name.contains(word))
    };
    for name in options.filter(turns_tests_on) {
        setup += &format!(" -D{}=ON", quoted(name));
    }
    let build = "cmake --build build-cmake --parallel 4";
    let has_tests = folder.texts("CMakeLists.txt").any(|text| {
        let text = text.to_lowercase();
        ["enable_testing", "include(ctest)", "add_test"].iter().any(|word| text.contains(word))
    });
    let check = if has_tests {
        Check::tests(format!("{build} && ctest --test-dir build-cmake --output-on-failure"))
    } else {
        Check::build(build)
    };
    Commands::new(setup, vec![check])
}

fn meson(folder: &Folder<'_>) -> Commands {
    // A project that has both is built once.
    if is_part_of_a_package(folder) || folder.has("CMakeLists.txt") {
        return Commands::default();
    }
    let tests = Check::tests("meson test -C build-meson --print-errorlogs");
    Commands::new("meson setup build-meson", vec![tests])
}

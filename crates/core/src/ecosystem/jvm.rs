//! Java and Kotlin, with Maven or Gradle. Both download as they build, so setup is a whole build.

use super::{Ecosystem, NOTHING};
use crate::check::{Check, Commands};
use crate::detect::{Folder, quoted, within};

pub(super) const MAVEN: Ecosystem = Ecosystem {
    name: "Maven",
    manifests: &["pom.xml"],
    settings: &[".mvn/maven.config", "maven-wrapper.properties"],
    caches: &[("MAVEN_USER_HOME", "maven")],
    ignored: &["target/"],
    programs: &[("mvn", "install Maven, as with `apt install maven` or `brew install maven`")],
    test_runners: &["mvn"],
    detect: maven,
    reads_only_manifests: |_| true,
    ..NOTHING
};

pub(super) const GRADLE: Ecosystem = Ecosystem {
    name: "Gradle",
    manifests: &["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"],
    lockfiles: &["gradle.lockfile"],
    settings: &["gradle.properties", "libs.versions.toml", "gradle-wrapper.properties"],
    caches: &[("GRADLE_USER_HOME", "gradle")],
    archives: &["gradle"],
    ignored: &[".gradle/", "/build/"],
    programs: &[("gradle", "install Gradle, as with `brew install gradle`")],
    test_runners: &["gradle"],
    detect: gradle,
    reads_only_manifests: |_| true,
    ..NOTHING
};

fn maven(folder: &Folder<'_>) -> Commands {
    let parent =
        folder.outer().filter(|(outer, _)| outer.text("pom.xml").contains("<module>")).last();
    let root = parent.as_ref().map_or(folder, |(root, _)| root);
    let program = if root.has("mvnw") { "sh mvnw" } else { "mvn" };
    // Java takes the home folder from the system, and not from `HOME`.
    let start =
        format!("{program} -B -Dmaven.repo.local=\"${{MAVEN_USER_HOME:-$HOME/.m2}}/repository\"");
    let command = |arguments: &str| match &parent {
        Some((root, way)) => {
            let module = folder.path()[root.path().len()..].trim_start_matches('/');
            within(way, &format!("{start} -pl {} -am {arguments}", quoted(module)))
        }
        None => format!("{start} {arguments}"),
    };
    let mut checks = vec![Check::tests(command("--offline --fail-at-end test"))];
    let mut setup = command("-q -Dmaven.test.failure.ignore test");
    for (plugin, name, goal) in [
        ("maven-checkstyle-plugin", "lint", "checkstyle:check"),
        ("spotless-maven-plugin", "format", "spotless:check"),
    ] {
        if root.text("pom.xml").contains(plugin) {
            setup += &format!(" && {{ {} || true; }}", command(&format!("-q {goal}")));
            checks.push(Check::optional(name, command(&format!("--offline {goal}"))));
        }
    }
    // Classes that setup compiled must not stand in for those of a later tree.
    Commands::new(format!("{setup} && {}", command("-q clean")), checks)
}

fn gradle(folder: &Folder<'_>) -> Commands {
    let wrapper = folder
        .outer()
        .find(|(outer, _)| outer.has("gradlew"))
        .map(|(_, way)| format!("sh {way}/gradlew"));
    let program = if folder.has("gradlew") {
        "sh gradlew".to_owned()
    } else {
        wrapper.unwrap_or("gradle".to_owned())
    };
    let start = format!("{program} --no-daemon --continue");
    let checks = vec![
        Check::tests(format!("{start} --offline test")),
        Check::optional("lint", format!("{start} --offline check -x test")),
    ];
    let is_root = |folder: &Folder<'_>| folder.has_any(&["settings.gradle", "settings.gradle.kts"]);
    let way = folder.outer().find(|(outer, _)| !is_root(folder) && is_root(outer));
    // Each build writes these anew, and a change to a file of setup makes setup run again.
    let tidy = "rm -rf .gradle build/reports buildSrc/.gradle";
    let tidy = way.map_or(tidy.to_owned(), |(_, way)| within(&way, tidy));
    let build = format!("{{ {start} check || {start} testClasses; }}");
    Commands::new(format!("{build} && {start} clean && {tidy}"), checks)
}

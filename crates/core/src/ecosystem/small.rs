//! The ecosystems whose conventions take only a few lines.

use super::{Ecosystem, NOTHING};
use crate::check::{Check, Commands};
use crate::detect::{Folder, Recipes, Syntax, quoted};

/// The optional checks that the project has set up: each is that fact, a name and a command.
fn set_up<const N: usize>(checks: [(bool, &str, &str); N]) -> impl Iterator<Item = Check> {
    let checks = checks.into_iter().filter(|(is_set_up, ..)| *is_set_up);
    checks.map(|(_, name, command)| Check::optional(name, command))
}

/// Adds each of the `conventional` checks for which the project has no script.
fn or_else(mut scripted: Vec<Check>, conventional: impl Iterator<Item = Check>) -> Vec<Check> {
    for check in conventional {
        if scripted.iter().all(|known| known.name != check.name) {
            scripted.push(check);
        }
    }
    scripted
}

pub(super) const GO: Ecosystem = Ecosystem {
    name: "Go",
    manifests: &["go.mod"],
    stands_alone: true,
    lockfiles: &["go.sum"],
    settings: &["go.work"],
    // Go's build cache goes by the contents of its inputs. Checks do not use its results of tests.
    caches: &[("GOMODCACHE", "go"), ("GOCACHE", "go-build")],
    unpacked: &["go"],
    programs: &[("go", "install Go from https://go.dev/dl")],
    test_runners: &["go test", "gotestsum"],
    detect: |folder| {
        let ci = folder.ci();
        let has_linter = folder.names().any(|name| name.starts_with(".golangci."));
        let others = set_up([
            (ci.contains("go vet") || has_linter, "vet", "go vet ./..."),
            (has_linter, "lint", "golangci-lint run"),
            (
                ci.contains("gofmt") || ci.contains("go fmt"),
                "format",
                "! gofmt -l . | grep -v ^vendor/",
            ),
        ]);
        Commands::new("go mod download", or_else(vec![Check::tests("go test ./...")], others))
    },
    reads_only_manifests: |_| true,
    ..NOTHING
};

pub(super) const DENO: Ecosystem = Ecosystem {
    name: "Deno",
    manifests: &["deno.json", "deno.jsonc"],
    lockfiles: &["deno.lock"],
    caches: &[("DENO_DIR", "deno")],
    ignored: &["node_modules/"],
    programs: &[("deno", "run `npm install --global deno`")],
    test_runners: &["deno test", "deno task test"],
    detect: deno,
    ..NOTHING
};

fn deno(folder: &Folder<'_>) -> Commands {
    // A package for Node.js may have this file only to be published for Deno too.
    if folder.has("package.json") && !folder.has("deno.lock")
        || folder.has_any(super::node::NODE.lockfiles)
    {
        return Commands::default();
    }
    let (ci, manifest) = (folder.ci(), folder.parse(DENO.manifests, Syntax::LooseJson));
    let others = set_up([
        (ci.contains("deno lint") || manifest["lint"].is_object(), "lint", "deno lint"),
        (ci.contains("deno fmt") || manifest["fmt"].is_object(), "format", "deno fmt --check"),
    ]);
    let tasks = Recipes::of_table(&manifest["tasks"]).checks(|task| format!("deno task {task}"));
    let tests = Check::tests("deno test --allow-all --permit-no-files");
    // Imports by address are downloaded only when the files that have them are read.
    let setup = "deno install && { deno test --no-run --no-check --permit-no-files || true; }";
    Commands::new(setup, or_else(tasks, [tests].into_iter().chain(others)))
}

pub(super) const BUNDLER: Ecosystem = Ecosystem {
    name: "Bundler",
    manifests: &["Gemfile"],
    lockfiles: &["Gemfile.lock"],
    settings: &[".gemspec", ".ruby-version"],
    caches: &[("GEM_HOME", "gems")],
    programs: &[("bundle", "install Ruby, then run `gem install bundler`")],
    test_runners: &["rspec", "rake", "rails test"],
    detect: |folder| {
        let tests = if folder.has(".rspec") || folder.paths().any(|path| path.ends_with("_spec.rb"))
        {
            Some("bundle exec rspec")
        } else if folder.has("bin/rails") {
            Some("bundle exec rails test")
        } else {
            (folder.has("Rakefile") && folder.has_folder("test")).then_some("bundle exec rake test")
        };
        let others = set_up([
            (folder.has(".rubocop.yml"), "lint", "bundle exec rubocop --format emacs"),
            (folder.has(".standard.yml"), "lint", "bundle exec standardrb"),
        ]);
        Commands::new(
            "bundle install",
            or_else(tests.map(Check::tests).into_iter().collect(), others),
        )
    },
    ..NOTHING
};

pub(super) const COMPOSER: Ecosystem = Ecosystem {
    name: "Composer",
    manifests: &["composer.json"],
    lockfiles: &["composer.lock"],
    caches: &[("COMPOSER_CACHE_DIR", "composer")],
    ignored: &["/vendor/", ".phpunit.result.cache", ".phpunit.cache/"],
    programs: &[(
        "composer",
        "install PHP and Composer, as with `apt install composer` or `brew install composer`",
    )],
    test_runners: &["phpunit", "pest", "composer test", "artisan test"],
    detect: |folder| {
        let has = |start: &str| folder.names().any(|name| name.starts_with(start));
        let manifest = folder.parse(&["composer.json"], Syntax::Json);
        let runner =
            if manifest["require-dev"]["pestphp/pest"].is_null() { "phpunit" } else { "pest" };
        let tests = has("phpunit.").then(|| Check::tests(format!("composer exec {runner}")));
        let others = set_up([
            (
                has("phpstan."),
                "types",
                "vendor/bin/phpstan analyse --no-progress --error-format=raw",
            ),
            (has("psalm.xml"), "types", "vendor/bin/psalm --no-progress"),
            (has(".php-cs-fixer."), "format", "vendor/bin/php-cs-fixer fix --dry-run"),
            (has("phpcs.xml"), "lint", "vendor/bin/phpcs --report=emacs"),
        ]);
        let scripts = Recipes::of_table(&manifest["scripts"])
            .checks(|script| format!("composer run {script}"));
        Commands::new(
            "composer install --no-interaction",
            or_else(scripts, tests.into_iter().chain(others)),
        )
    },
    ..NOTHING
};

pub(super) const MIX: Ecosystem = Ecosystem {
    name: "Mix",
    manifests: &["mix.exs"],
    lockfiles: &["mix.lock"],
    caches: &[("HEX_HOME", "hex")],
    ignored: &["/_build/", "/deps/"],
    programs: &[("mix", "install Elixir, as with `apt install elixir` or `brew install elixir`")],
    test_runners: &["mix test"],
    detect: |folder| {
        let others = set_up([
            (folder.has(".formatter.exs"), "format", "mix format --check-formatted"),
            (folder.has(".credo.exs"), "lint", "mix credo"),
        ]);
        let hex = if folder.has("mix.lock") {
            "mix local.hex --force --if-missing && mix local.rebar --force --if-missing && "
        } else {
            ""
        };
        Commands::new(format!("{hex}mix deps.get"), or_else(vec![Check::tests("mix test")], others))
    },
    ..NOTHING
};

pub(super) const DOTNET: Ecosystem = Ecosystem {
    name: ".NET",
    manifests: &["*.sln", "*.slnx", "*.csproj", "*.fsproj"],
    lockfiles: &["packages.lock.json"],
    settings: &["global.json", ".props", "NuGet.config", "nuget.config"],
    caches: &[("NUGET_PACKAGES", "nuget")],
    ignored: &["obj/", "**/bin/Debug/"],
    programs: &[("dotnet", "install the .NET SDK from https://dot.net")],
    test_runners: &["dotnet test"],
    detect: |folder| {
        let find = |end: &str| folder.names().find(|name| name.ends_with(end));
        let file = quoted(find(".sln").or(find(".slnx")).or(find("proj")).unwrap_or("."));
        let is_test = |path: &str| {
            path.ends_with("proj")
                && ["Test", "xunit", "NUnit"].iter().any(|word| folder.text(path).contains(word))
        };
        let mut checks = vec![Check::build(format!("dotnet build {file} --no-restore"))];
        checks.extend(
            folder
                .paths()
                .any(is_test)
                .then(|| Check::tests(format!("dotnet test {file} --no-restore"))),
        );
        let format = format!("dotnet format {file} --no-restore --verify-no-changes");
        checks.extend(set_up([(folder.ci().contains("dotnet format"), "format", &format)]));
        Commands::new(format!("dotnet restore {file}"), checks)
    },
    ..NOTHING
};

pub(super) const SWIFT: Ecosystem = Ecosystem {
    name: "SwiftPM",
    manifests: &["Package.swift"],
    lockfiles: &["Package.resolved"],
    installed: &[".build"],
    ignored: &["/.build/"],
    programs: &[("swift", "install Swift from https://swift.org/install")],
    test_runners: &["swift test"],
    // SwiftPM's own sandbox cannot start inside Rota's.
    detect: |folder| {
        let check = if folder.text("Package.swift").contains(".testTarget") {
            Check::tests("swift test --disable-sandbox")
        } else {
            Check::build("swift build --disable-sandbox")
        };
        let lint = set_up([(folder.has(".swiftlint.yml"), "lint", "swiftlint")]);
        Commands::new("swift package --disable-sandbox resolve", or_else(vec![check], lint))
    },
    ..NOTHING
};

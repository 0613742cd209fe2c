//! Go.

use super::{Ecosystem, NOTHING, found};
use crate::detect::{Detected, Files};

pub(super) const GO: Ecosystem = Ecosystem {
    manifests: &["go.mod"],
    lockfiles: &["go.sum"],
    settings: &["go.work"],
    // Go's build cache goes by the contents of its inputs, so no tree can pass on another's.
    caches: &[("GOMODCACHE", "go"), ("GOCACHE", "go-build")],
    unpacked: &["go"],
    detect,
    reads_only_manifests: |_| true,
    ..NOTHING
};

fn detect(files: &dyn Files) -> Option<Detected> {
    files.exists("go.mod").then(|| found("go mod download", Some("go test ./..."), &[]))
}

//! A power cut, as a copy of a disk that is in use. Mounting the disk needs root, or `sudo`.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rota_script::Scenario;
use rustix::process::Signal;
use serde_json::json;

use crate::conformance::use_runner;
use crate::world::*;

const AS_ROOT: &str =
    "PATH=$PATH:/usr/sbin; as_root() { if [ $UID = 0 ]; then \"$@\"; else sudo \"$@\"; fi; }";

/// A world whose project and state are on a disk of their own.
struct OnDisk(World);

impl OnDisk {
    fn new(runner: &str) -> Self {
        let mut world = World::plain(Scenario::new().with(|request| {
            let id = request.agent();
            let work =
                format!("echo {id} > {id}.txt; grep -qx {id} {id}.log || echo {id} >> {id}.log");
            (!id.starts_with("review:")).then(|| reply().bash(&work).done("Write it"))
        }));
        use_runner(&mut world, runner, "");
        world.sh(&format!(
            "{AS_ROOT}; cd ..; truncate -s 64M image; mkfs.ext4 -q -E root_owner image; mkdir disk; as_root mount -o loop image disk
             cp -r project home disk; cd disk/project; git init -q; for name in a.log b.log $(seq 20); do echo old > $name; done
             git add .; git commit -qm Start; printf '#!/bin/sh\\ntrue\\n' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit; sync -f ."
        ));
        world.project = world.top.join("disk/project");
        world.set("HOME", world.top.join("disk/home"));
        world.set("ROTA_HOME", world.top.join("disk/state"));
        Self(world)
    }

    /// Goes on with only what had reached the disk.
    fn cut(&self) {
        let world = &self.0;
        wait_until("the run's processes are gone", || {
            world.sh("cd ../..; find /proc -maxdepth 2 -name cwd -lname \"$PWD/disk/*\" 2> /dev/null || true").is_empty()
        });
        // A commit of the journal may come in between, so the copy is made until two agree.
        world.sh(&format!(
            "{AS_ROOT}; cd ../..; until cp --sparse=always image copy; cmp -s image copy; do :; done
             as_root umount -l disk; mv copy image; as_root mount -o loop image disk"
        ));
    }

    fn expect_a_whole_merge(&self, moment: &str) {
        let world = &self.0;
        let resumed = world.rota(&["resume"]);
        assert_eq!(resumed.code, Some(0), "{moment}: {}", resumed.stderr);
        world.rota(&["merge"]).expect(0);
        self.cut();
        assert_eq!(
            world.git(&["diff", "--name-only", "HEAD~2"]),
            "a.log\na.txt\nb.log\nb.txt",
            "{moment}"
        );
        assert_eq!(world.sh("cat a.log a.txt b.log b.txt"), "old\na\na\nold\nb\nb", "{moment}");
        world.git(&["fsck", "--no-dangling"]);
    }
}

impl Drop for OnDisk {
    fn drop(&mut self) {
        let script = format!("{AS_ROOT}; as_root umount -l disk");
        Ran::of(self.0.command("bash").current_dir(&self.0.top).args(["-c", &script]));
    }
}

fn start(world: &World) -> Running {
    world.start(
        json!([{ "id": "a" }, { "id": "b", "after": "a", "review": "reviewer" }]),
        &["--check", "grep -q old 1"],
    )
}

#[test]
fn a_power_cut_at_a_fail_point_lands_no_damaged_file() {
    let points = [
        "run-stored",
        "checked-out:2",
        "marked-unsaved:1",
        "marked-unsaved:2",
        "agent-ended:1",
        "agent-ended:2",
        "snapshot-committed",
        "snapshot-named:2",
        "snapshot-stored:1",
        "checked:2",
        "landing-intended",
        "landed:2",
        "published:2",
    ];
    let on_api = points.map(|point| ("api", point));
    for (runner, point) in
        on_api.into_iter().chain([("claude", "agent-ended:1"), ("claude", "agent-ended:3")])
    {
        let mut disk = OnDisk::new(runner);
        disk.0.set("ROTA_FAIL_POINT", point);
        assert_eq!(start(&disk.0).wait().code, None, "{point} was not hit");
        disk.0.env.remove("ROTA_FAIL_POINT");
        disk.cut();
        disk.expect_a_whole_merge(point);
    }
}

/// `ROTA_SOAK_KILLS` makes this a long soak. Every moment must do, so the timing decides nothing.
#[test]
fn a_power_cut_at_a_random_moment_lands_no_damaged_file() {
    let cuts = std::env::var("ROTA_SOAK_KILLS").map_or(4, |cuts| cuts.parse().unwrap());
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..cuts {
        let (disk, millis) = (OnDisk::new("api"), random.random_range(0..600));
        let rota = start(&disk.0);
        wait_until("the run has begun", || !disk.0.model.requests().is_empty());
        std::thread::sleep(Duration::from_millis(millis));
        rota.signal(Signal::KILL);
        rota.wait();
        disk.cut();
        disk.expect_a_whole_merge(&format!("after {millis} ms"));
    }
}

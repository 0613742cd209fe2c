//! A person at a real terminal, played by tmux.

use rota_script::Scenario;
use serde_json::json;

use crate::world::*;

pub struct Terminal<'a> {
    world: &'a World,
}

impl<'a> Terminal<'a> {
    /// Runs Rota with these arguments in a terminal of 80 by 24, which stays when it exits.
    pub fn open(world: &'a World, arguments: &str) -> Self {
        let terminal = Self { world };
        let command = format!("{} {arguments}; echo exit=$?; sleep 600", world.launch[0].display());
        terminal.tmux(&["new-session", "-d", "-x", "80", "-y", "24", "bash", "-c", &command]);
        terminal
    }

    pub fn tmux(&self, arguments: &[&str]) -> String {
        Ran::of(
            self.world.command("tmux").arg("-S").arg(self.world.top.join("tmux")).args(arguments),
        )
        .expect(0)
        .stdout
    }

    /// Types a line, and Enter.
    pub fn line(&self, text: &str) -> &Self {
        self.keys(&["-l", text]).keys(&["Enter"])
    }

    /// The screen, with its colours as escapes.
    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-e"])
    }

    #[track_caller]
    pub fn shows(&self, text: &str) -> &Self {
        let (start, mut screen) = (std::time::Instant::now(), String::new());
        while !screen.contains(text) && start.elapsed().as_secs() < 40 {
            std::thread::sleep(std::time::Duration::from_millis(40));
            screen = self.tmux(&["capture-pane", "-p", "-J"]);
        }
        has(&screen, text);
        self
    }

    pub fn keys(&self, keys: &[&str]) -> &Self {
        self.tmux(&[&["send-keys"], keys].concat());
        self
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

#[test]
fn a_person_rejects_edits_and_watches() {
    let plan = |summary: &str| {
        reply().plan(summary, json!([{ "id": "a", "brief": "Write.", "files": ["b.txt"] }]))
    };
    let gate = Gate::default();
    let opened = gate.holds("a");
    let scenario =
        Scenario::new().with(move |request| (request.turn() > 0).then(|| opened(request))?);
    let mut world = World::new(
        scenario
            .on("plan", [plan("First try."), plan("Second try.")])
            .on("a", [reply().read("README.md"), writes("a")]),
    );
    world.set("EDITOR", "sed -i s/b.txt/a.txt/");
    let terminal = Terminal::open(&world, "run --plain 'A goal'");
    terminal
        .shows("[a]pprove [e]dit")
        .keys(&["r", "Enter"])
        .shows("What should change?")
        .keys(&["Be brief", "Enter"]);
    terminal
        .shows("\n  Second try.")
        .keys(&["e", "Enter"])
        .shows("running")
        .shows("Read README.md");
    gate.open();
    terminal.shows("Branch rota/a-goal is ready").shows("exit=0");
    has(&world.news("plan", 1), "Be brief");
    assert_eq!(terminal.tmux(&["display-message", "-p", "#{window_bell_flag}"]), "1\n");
}

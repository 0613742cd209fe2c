//! Servers on loopback, and workers that each have a scratch machine of their own.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use rota_script::{Request, Scenario};
use tempfile::TempDir;

use crate::world::*;

/// A person's machine, which has no key to any model.
pub fn supervisor(scenario: Scenario) -> World {
    let mut world = World::new(scenario);
    world.env.retain(|name, _| !name.starts_with("ANTHROPIC_"));
    world
}

pub struct Server {
    pub url: String,
    port: u16,
    folder: TempDir,
    child: Child,
}

pub fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

impl Server {
    /// `config` is added to that of a server with JetStream.
    pub fn start(config: &str) -> Self {
        Self::with_room("1GB", config)
    }

    pub fn with_room(room: &str, config: &str) -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), listener().1);
        let store = folder.path().display();
        let own = format!(
            "listen: 127.0.0.1:{port}\njetstream {{ store_dir: '{store}', max_file_store: {room} }}"
        );
        fs::write(folder.path().join("config"), format!("{own}\n{config}")).unwrap();
        let child = Self::launch(&folder);
        Self { url: format!("nats://127.0.0.1:{port}"), port, folder, child }
    }

    pub fn cluster() -> [Self; 3] {
        let reserved = [listener(), listener(), listener()];
        let routes: Vec<String> =
            reserved.iter().map(|(_, port)| format!("'nats://127.0.0.1:{port}'")).collect();
        reserved.map(|(listener, port)| {
            drop(listener);
            Self::start(&format!(
                "server_name: n{port}\ncluster {{ name: rota, listen: 127.0.0.1:{port}, routes: [{}] }}",
                routes.join(", ")
            ))
        })
    }

    fn launch(folder: &TempDir) -> Child {
        // Debian puts it where only root's PATH looks.
        let program = which::which("nats-server").unwrap_or("/usr/sbin/nats-server".into());
        let log = folder.path().join("log");
        let mut command = Command::new(program);
        command.env_clear().arg("--config").arg(folder.path().join("config"));
        let child = command.stderr(fs::File::create(&log).unwrap()).spawn();
        wait_until("the server is ready", || {
            assert!(child.is_ok(), "run `scripts/test`, which installs nats-server");
            fs::read_to_string(&log).unwrap().contains("Server is ready")
        });
        child.unwrap()
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    pub fn restart(&mut self) {
        self.child = Self::launch(&self.folder);
    }

    pub fn has_led(&self, stream: &str) -> bool {
        let log = fs::read_to_string(self.folder.path().join("log")).unwrap();
        log.contains(&format!("new stream leader for '$G > {stream}'"))
    }

    /// Publishes each message on these subjects a second time, and gives its subject.
    pub fn repeat_messages(&self, subjects: &[&str]) -> mpsc::Receiver<String> {
        let mut socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        write!(socket, "CONNECT {{\"verbose\":false,\"protocol\":1,\"echo\":false}}\r\n").unwrap();
        for (id, subject) in subjects.iter().enumerate() {
            write!(socket, "SUB {subject} {id}\r\n").unwrap();
        }
        let (mut reader, (tell, told)) =
            (BufReader::new(socket.try_clone().unwrap()), mpsc::channel());
        std::thread::spawn(move || -> Option<()> {
            loop {
                let mut line = String::new();
                reader.read_line(&mut line).ok().filter(|length| *length > 0)?;
                match line.split_whitespace().collect::<Vec<_>>()[..] {
                    ["MSG", subject, .., length] => {
                        let mut payload = vec![0; length.parse::<usize>().ok()? + 2];
                        reader.read_exact(&mut payload).ok()?;
                        let head = format!("PUB {subject} {length}\r\n");
                        socket.write_all(&[head.as_bytes(), &payload].concat()).ok()?;
                        tell.send(subject.to_owned()).ok()?;
                    }
                    ["PING"] => socket.write_all(b"PONG\r\n").ok()?,
                    _ => {}
                }
            }
        });
        told
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A way to a server that can be cut or slow.
pub struct Cable {
    pub url: String,
    is_cut: Arc<AtomicBool>,
    /// Bytes, in both directions.
    pub carried: Arc<AtomicUsize>,
}

impl Cable {
    pub fn to(server: &Server) -> Self {
        Self::throttled(server, u32::MAX)
    }

    /// All its connections share the rate.
    pub fn throttled(server: &Server, bytes_per_second: u32) -> Self {
        let (free_at, carried) =
            (Arc::new(Mutex::new(Instant::now())), Arc::new(AtomicUsize::new(0)));
        let count = Arc::clone(&carried);
        let wait_for_turn = move |length: usize| {
            count.fetch_add(length, Ordering::SeqCst);
            let mut free_at = free_at.lock().unwrap();
            *free_at =
                free_at.max(Instant::now()) + Duration::from_secs(length as u64) / bytes_per_second;
            let wait = free_at.saturating_duration_since(Instant::now());
            drop(free_at);
            std::thread::sleep(wait);
        };
        let ((listener, port), target) = (listener(), server.port);
        let is_cut = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&is_cut);
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(("127.0.0.1", target)) else { return };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    let (flag, wait_for_turn) = (Arc::clone(&flag), wait_for_turn.clone());
                    std::thread::spawn(move || {
                        let mut chunk = [0; 8192];
                        while let Ok(length @ 1..) = from.read(&mut chunk)
                            && !flag.load(Ordering::SeqCst)
                            && to.write_all(&chunk[..length]).is_ok()
                        {
                            wait_for_turn(length);
                        }
                        to.shutdown(Shutdown::Both)
                    });
                }
            }
        });
        Self { url: format!("nats://127.0.0.1:{port}"), is_cut, carried }
    }

    pub fn set_cut(&self, is_cut: bool) {
        self.is_cut.store(is_cut, Ordering::SeqCst);
    }
}

/// It has never seen the project, and shares only the scripted model with `world`.
pub struct Machine(pub World);

impl Machine {
    pub fn new(world: &World) -> Self {
        let mut machine = World::plain(Scenario::new());
        machine.set("ANTHROPIC_BASE_URL", world.model.url());
        Self(machine)
    }

    pub fn serve(self, url: &str, name: &str, flags: &[&str]) -> Worker {
        let process = self.0.spawn(&[&["worker", "--fleet", url, "--name", name], flags].concat());
        let worker = Worker { process, machine: self.0 };
        worker.wait_for("is ready");
        worker
    }
}

pub struct Worker {
    pub process: Running,
    pub machine: World,
}

impl Worker {
    /// With the `api` runner.
    pub fn start(world: &World, url: &str, name: &str, flags: &[&str]) -> Self {
        Machine::new(world).serve(url, name, &[&["--runner=api"], flags].concat())
    }

    pub fn log(&self) -> String {
        let files = self.machine.top.read_dir().unwrap().map(|entry| entry.unwrap().path());
        let logs = files.filter(|file| file.extension().is_some_and(|end| end == "err"));
        logs.map(|file| fs::read_to_string(file).unwrap()).collect()
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        wait_until(text, || {
            lacks(&self.log(), "error:");
            self.log().contains(text)
        });
    }

    pub fn made(&self, request: &Request) -> bool {
        request.cwd().starts_with(&*self.machine.top.to_string_lossy())
    }

    pub fn is_running(&self, command: &str) -> bool {
        self.machine.processes().iter().any(|(_, line)| line.starts_with(command))
    }

    /// A file of this name, anywhere on its machine.
    pub fn find(&self, name: &str) -> Option<PathBuf> {
        let mut files = walkdir::WalkDir::new(&self.machine.top).into_iter().flatten();
        files.find(|file| file.file_name() == name).map(walkdir::DirEntry::into_path)
    }
}

//! Reads a project and the person's own files: config, roles, instructions, skills and MCP servers.
//! This happens once, from the person's checkout, when a run starts.

mod claude_settings;
mod commands;
mod guards;
mod guidance;
mod init;
mod lint;
mod mcp;
mod playbooks;
mod plugins;
mod roles;
mod skills;
mod text;
mod trust;
mod variables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rota_core::Problem;
use rota_core::config::{Config, Settings};
use rota_core::ecosystem;
use rota_core::guidance::Section;
use rota_core::hooks::Hook;
use rota_core::role::Roles;
use rota_sandbox::Host;
use rota_worker::Variables;
use rota_workspace::Checkout;

use self::skills::Skills;
pub use self::text::read_strictly;
pub(crate) use self::text::{data_files, is_data_file};
pub use self::trust::Trust;
use crate::{Home, Result};

const CONFIG: &str = ".rota/config.toml";

pub struct Project {
    pub checkout: Checkout,
    /// The project's folder, from the checkout's root.
    pub folder: String,
    pub settings: Settings,
    /// As their files declare them.
    pub roles: Roles,
    pub trust: Trust,
    /// Files that were passed over, and why.
    pub problems: Vec<Problem>,
    pub(crate) host: Host,
    pub(crate) guidance: Vec<Section>,
    pub(crate) skills: Skills,
    pub(crate) hooks: Vec<Hook>,
    /// What Claude Code's settings deny to every agent.
    denied: Vec<rota_core::role::ToolRule>,
    pub(crate) variables: Variables,
    /// What Claude Code would do here and Rota does not, a clause each.
    pub unhonoured: Vec<String>,
    /// Why a settings file cannot be read.
    pub unread_guards: Option<Problem>,
    /// The schemas of the config's contracts, by name.
    contracts: BTreeMap<String, serde_json::Value>,
    pub(crate) mcp_servers: serde_json::Map<String, serde_json::Value>,
    /// The sources of the repository's roles that ask for more than the sandbox gives.
    wide_roles: Vec<String>,
    /// From the checkout's root down to where the person is.
    levels: Vec<PathBuf>,
}

impl Project {
    /// The project around the folder `here`.
    pub fn load(home: &Home, here: &Path) -> Result<Self> {
        let checkout = Checkout::find(here)?;
        let here = fs_err::canonicalize(here)?;
        // What a repository asks for is known only once it has been read.
        let project = Self::read(home, &checkout, &here, false)?;
        let is_trusted = !project.trust.asks.is_empty()
            && home.store.trusted_digest(&project.trust_key())? == Some(project.trust.digest());
        if is_trusted {
            let trust = project.trust.granted();
            return Ok(Self { trust, ..Self::read(home, &checkout, &here, true)? });
        }
        Ok(project)
    }

    /// With the defaults and the built-in roles, and none of anyone's files.
    pub fn bare(here: &Path) -> Result<Self> {
        Ok(Self::unread(&Checkout::find(here)?, here, false))
    }

    /// With the person's own config, and nothing of any project's.
    pub(crate) fn of_user(home: &Home) -> Result<Self> {
        let checkout = Checkout { root: home.root.clone(), common_dir: None };
        let mut project = Self { levels: Vec::new(), ..Self::unread(&checkout, &home.root, false) };
        project.read_config(&home.config.join("config.toml"), false)?;
        Ok(project)
    }

    fn unread(checkout: &Checkout, here: &Path, is_trusted: bool) -> Self {
        let mut levels: Vec<PathBuf> = here
            .ancestors()
            .filter(|level| level.starts_with(&checkout.root))
            .map(Path::to_owned)
            .collect();
        levels.reverse();
        let is_top = |level: &&PathBuf| {
            let mut names = std::fs::read_dir(level).into_iter().flatten().flatten();
            level.join(CONFIG).is_file()
                || names
                    .any(|entry| ecosystem::marks_a_project(&entry.file_name().to_string_lossy()))
        };
        let top = levels.iter().rfind(is_top).unwrap_or(&checkout.root).clone();
        Self {
            folder: top
                .strip_prefix(&checkout.root)
                .unwrap_or(Path::new(""))
                .to_string_lossy()
                .into_owned(),
            checkout: checkout.clone(),
            settings: Settings {
                check_jobs: (std::thread::available_parallelism().map_or(1, usize::from) / 4)
                    .clamp(2, 8),
                ..Settings::default()
            },
            roles: Roles::built_in(),
            trust: Trust::new(&checkout.root, is_trusted),
            problems: Vec::new(),
            host: Host::current(Vec::new()),
            guidance: Vec::new(),
            skills: Skills::default(),
            hooks: Vec::new(),
            denied: Vec::new(),
            variables: Variables::default(),
            unhonoured: Vec::new(),
            unread_guards: None,
            contracts: BTreeMap::new(),
            mcp_servers: serde_json::Map::new(),
            wide_roles: Vec::new(),
            levels,
        }
    }

    fn read(home: &Home, checkout: &Checkout, here: &Path, is_trusted: bool) -> Result<Self> {
        let mut project = Self::unread(checkout, here, is_trusted);
        project.read_config(&home.config.join("config.toml"), false)?;
        project
            .levels
            .clone()
            .iter()
            .try_for_each(|level| project.read_config(&level.join(CONFIG), true))?;
        project.read_roles();
        let settings = project.read_claude_settings();
        let plugins = project.read_plugins(&settings);
        project.read_guidance(&settings);
        project.read_denied(&settings);
        project.read_hooks(&settings, &plugins);
        project.read_variables(&settings);
        project.read_skills(&plugins);
        project.read_mcp_servers();
        Ok(project)
    }

    fn read_config(&mut self, file: &Path, is_repositorys: bool) -> Result<()> {
        if !file.exists() {
            return Ok(());
        }
        let text = read_strictly(file)?;
        let mut config = Config::parse(&text).map_err(|problem| problem.in_file(file.display()))?;
        let mut narrow = config.clone();
        if is_repositorys && !self.trust.allows(file, &text, narrow.take_widening()) {
            config = narrow;
        }
        for (name, path) in &config.contracts {
            let source = file.with_file_name(path);
            if !is_repositorys || self.trust.allows_reading(file, &source) {
                let schema = serde_json::from_str(&read_strictly(&source)?)
                    .map_err(|error| Problem::new(format!("this is not valid JSON: {error}")));
                let schema = schema.and_then(|schema| {
                    rota_core::report::validate_schema(&schema).map(|()| schema)
                });
                self.contracts.insert(
                    name.clone(),
                    schema.map_err(|problem| problem.in_file(source.display()))?,
                );
            }
        }
        config.apply(&mut self.settings);
        Ok(())
    }

    /// The person's own Claude Code folder.
    fn claude_home(&self) -> PathBuf {
        self.host.folder("CLAUDE_CONFIG_DIR", ".claude")
    }

    /// Each folder that may hold `.claude/NAME`, weakest first, and whether it is the repository's.
    fn claude_folders(&self, name: &str) -> Vec<(PathBuf, bool)> {
        let own = self.claude_home().join(name);
        let levels = self
            .levels
            .iter()
            .map(|level| level.join(".claude").join(name))
            .filter(|folder| *folder != own);
        [(own.clone(), false)].into_iter().chain(levels.map(|folder| (folder, true))).collect()
    }

    fn trust_key(&self) -> String {
        self.checkout.root.join(&self.folder).components().as_path().display().to_string()
    }

    /// Records that the person allows what the repository asks for now, or takes that back.
    pub fn set_trust(&self, home: &Home, is_trusted: bool) -> Result<()> {
        Ok(home
            .store
            .set_trust(&self.trust_key(), is_trusted.then(|| self.trust.digest()).as_deref())?)
    }
}

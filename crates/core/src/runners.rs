//! What can play a role, and what each can be held to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Problem;
use crate::role::Role;

pub const CLAUDE: &str = "claude";
pub const API: &str = "api";

/// The part of the config that is about runners.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Runners {
    /// For roles that name none. It is chosen when a run starts, if it is not set.
    pub default: Option<String>,
    /// For `api`: from a role's `model` to `PROVIDER/MODEL`, or to a model of Anthropic's.
    pub models: BTreeMap<String, String>,
    pub providers: BTreeMap<String, Provider>,
    pub has_long_cache: bool,
    pub agents: BTreeMap<String, Agent>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    Anthropic,
    /// OpenAI's Chat Completions, which many others speak too.
    #[default]
    Openai,
    /// OpenAI's Responses. Its newer models take tools only there.
    Responses,
    /// Google's own API. Its OpenAI-style one streams calls in another shape than OpenAI's.
    Gemini,
}

/// A model API. What a well-known one leaves out is filled in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Provider {
    pub api: Option<Dialect>,
    /// Up to and including `/v1`.
    pub url: Option<String>,
    /// The variable that holds its key.
    pub key_env: Option<String>,
    /// Its models' context window, in tokens.
    pub context: Option<u64>,
}

/// An agent that speaks the Agent Client Protocol.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Agent {
    pub command: Option<String>,
    /// The person takes it as it is, with all that it cannot be held to.
    pub accept: bool,
    /// The variables that it gets, and the folders that it keeps its state in.
    pub env: Vec<String>,
    pub write: Vec<String>,
    /// The model to price its tokens as, if it reports no cost.
    pub model: Option<String>,
    /// It forgets a turn that is cancelled, and its cost, so after its report it gets a last word.
    pub ends_its_turn: bool,
}

/// Each well-known provider's name, address, key variable and context window.
const PROVIDERS: [(&str, &str, Option<&str>, u64); 6] = [
    ("anthropic", "https://api.anthropic.com/v1", Some("ANTHROPIC_API_KEY"), 200_000),
    ("openai", "https://api.openai.com/v1", Some("OPENAI_API_KEY"), 128_000),
    ("openrouter", "https://openrouter.ai/api/v1", Some("OPENROUTER_API_KEY"), 128_000),
    ("gemini", "https://generativelanguage.googleapis.com/v1beta", Some("GEMINI_API_KEY"), 200_000),
    ("ollama", "http://localhost:11434/v1", None, 32_000),
    ("llamacpp", "http://localhost:8080/v1", None, 32_000),
];

/// Each well-known agent's name, command, variables and folders.
const AGENTS: [(&str, &str, &[&str], &[&str]); 3] = [
    // Its own sandbox does not start inside Rota's.
    (
        "codex",
        "INITIAL_AGENT_MODE=agent-full-access codex-acp",
        &["OPENAI_API_KEY", "CODEX_API_KEY"],
        &["~/.codex"],
    ),
    (
        "gemini",
        // Untrusted, it would never start Rota's team tools.
        "GEMINI_CLI_TRUST_WORKSPACE=true GEMINI_CLI_NO_RELAUNCH=true gemini --acp",
        &["GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "GEMINI_MODEL"],
        &["~/.gemini"],
    ),
    (
        "opencode",
        "opencode acp",
        &["OPENCODE_CONFIG_CONTENT", "OPENCODE_DISABLE_MODELS_FETCH"],
        &[
            "~/.config/opencode",
            "~/.local/share/opencode",
            "~/.local/state/opencode",
            "~/.cache/opencode",
        ],
    ),
];

/// A model, and where to ask for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    pub model: String,
    pub dialect: Dialect,
    /// It runs on the person's own machine.
    pub is_free: bool,
    pub url: String,
    pub key_env: Option<String>,
    pub context: u64,
}

impl Runners {
    pub fn of<'a>(&'a self, role: &'a Role) -> &'a str {
        role.runner.as_deref().or(self.default.as_deref()).unwrap_or(CLAUDE)
    }

    /// Whose usage limits a role counts against: its runner's, or on the API its provider's.
    pub fn account_of(&self, role: &Role) -> String {
        match self.of(role) {
            API => format!(
                "{API}/{}",
                self.model_of(role).split_once('/').map_or("anthropic", |(provider, _)| provider)
            ),
            runner => runner.to_owned(),
        }
    }

    /// Whether a limit on `model` holds the role. An API names one model, and a subscription a family.
    pub fn is_on_model(&self, role: &Role, model: &str) -> bool {
        let own = self.model_of(role);
        if self.of(role) == API { own.ends_with(model) } else { own.contains(model) }
    }

    /// The full name of a role's model, as far as Rota can know it.
    pub fn model_of<'a>(&'a self, role: &'a Role) -> &'a str {
        let own = role.model.as_deref().filter(|model| *model != "inherit");
        if self.of(role) != API {
            return crate::price::model_id(own.unwrap_or("default"));
        }
        let name = own.unwrap_or("sonnet");
        crate::price::model_id(self.models.get(name).map_or(name, String::as_str))
    }

    /// `env` reads a variable: the vendors' own clients take their addresses from there.
    pub fn route(
        &self,
        model: Option<&str>,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Route, Problem> {
        let name = model.unwrap_or("sonnet");
        let name = self.models.get(name).map_or(name, String::as_str);
        let (provider, model) =
            name.split_once('/').unwrap_or(("anthropic", crate::price::model_id(name)));
        let known = PROVIDERS.iter().find(|known| known.0 == provider);
        if known.is_none() && !self.providers.contains_key(provider) {
            let configured = self.providers.keys().map(String::as_str);
            let names = PROVIDERS.iter().map(|known| known.0).chain(configured);
            return Err(Problem::unknown("provider", provider, names));
        }
        let own = self.providers.get(provider).cloned().unwrap_or_default();
        let from_env = match provider {
            "anthropic" => {
                env("ANTHROPIC_BASE_URL").map(|url| format!("{}/v1", url.trim_end_matches('/')))
            }
            "openai" => env("OPENAI_BASE_URL"),
            _ => None,
        };
        let url = own.url.or(from_env).or(known.map(|known| known.1.to_owned()));
        Ok(Route {
            model: model.to_owned(),
            dialect: own.api.unwrap_or(match provider {
                "anthropic" => Dialect::Anthropic,
                "gemini" => Dialect::Gemini,
                // A server at another address is more likely to have the older API.
                "openai" if url.as_deref().is_some_and(|url| url.contains("//api.openai.com")) => {
                    Dialect::Responses
                }
                _ => Dialect::Openai,
            }),
            is_free: known.is_some_and(|known| known.2.is_none()) && own.key_env.is_none(),
            url: url.ok_or_else(|| {
                Problem::new(format!("the provider `{provider}` has no `url`"))
                    .hint(format!("set one under [providers.{provider}] in your config"))
            })?,
            key_env: own.key_env.or(known.and_then(|known| known.2.map(str::to_owned))),
            context: own.context.or(known.map(|known| known.3)).unwrap_or(128_000),
        })
    }

    /// Fails if the runner for roles that name none is unknown.
    pub fn check_default(&self) -> Result<(), Problem> {
        let other = self.default.as_deref().filter(|name| ![CLAUDE, API].contains(name));
        other.map_or(Ok(()), |name| self.agent(name).map(drop))
    }

    /// The config's entry, over what is known of an agent of that name.
    pub fn agent(&self, name: &str) -> Result<Agent, Problem> {
        let mut agent = self.agents.get(name).cloned().unwrap_or_default();
        if let Some((_, command, env, write)) = AGENTS.iter().find(|known| known.0 == name) {
            agent.ends_its_turn |= name == "gemini";
            agent.command.get_or_insert_with(|| (*command).to_owned());
            agent.env.extend(env.iter().map(|name| (*name).to_owned()));
            agent.write.extend(write.iter().map(|path| (*path).to_owned()));
        }
        if agent.command.is_some() {
            return Ok(agent);
        }
        let names = [CLAUDE, API]
            .into_iter()
            .chain(AGENTS.map(|known| known.0))
            .chain(self.agents.keys().map(String::as_str));
        Err(Problem::unknown("runner", name, names.filter(|other| *other != name)))
    }

    /// Refuses a role that asks for more than its runner can enforce or meter.
    pub fn check(&self, role: &Role) -> Result<(), Problem> {
        let name = self.of(role);
        if [CLAUDE, API].contains(&name) || self.agent(name)?.accept {
            return Ok(());
        }
        let mut limits = Vec::new();
        if role.tools.is_some() || !role.disallowed_tools.is_empty() {
            limits.push("hold it to the role's tools, or run hooks on its own");
        }
        if !role.network {
            limits.push("keep its commands off the network, or from its own sign-in");
        }
        limits.push("keep it from changing its own settings in your home");
        limits
            .push("stop it at a budget or a number of turns, since it reports costs late or never");
        Err(Problem::new(format!("`{}` cannot run on {name}: Rota cannot {}", role.name, limits.join("; nor ")))
            .hint(format!("it is still sandboxed and its diff audited; to take it so, put `accept = true` under [agents.{name}] in your own config")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn models_are_routed_by_their_providers() {
        let models =
            [("opus", "openrouter/vendor/big"), ("haiku", "ollama/small:8b"), ("odd", "olama/x")];
        let runners = Runners {
            models: models.map(|(alias, model)| (alias.to_owned(), model.to_owned())).into(),
            ..Runners::default()
        };
        let route = |model| {
            runners.route(model, &|name| {
                (name == "ANTHROPIC_BASE_URL").then(|| "http://proxy/".to_owned())
            })
        };
        let place =
            |model| route(model).map(|route| format!("{} {}", route.url, route.model)).unwrap();
        assert_eq!(place(None), "http://proxy/v1 claude-sonnet-5-6");
        assert_eq!(place(Some("opus")), "https://openrouter.ai/api/v1 vendor/big");
        assert_eq!(place(Some("haiku")), "http://localhost:11434/v1 small:8b");
        assert!(route(Some("odd")).unwrap_err().with_hint().contains("did you mean `ollama`"));
    }
}

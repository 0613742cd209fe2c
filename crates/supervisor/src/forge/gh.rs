//! Runs `gh`, which holds the person's token, so that Rota and its agents never do.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Duration;

use serde_json::Value;

use super::{Error, Result};

/// GitHub asks for this long a wait after a limit that names no time.
const LEAST_WAIT: Duration = Duration::from_secs(60);

pub struct Gh {
    program: PathBuf,
    root: PathBuf,
}

struct Response {
    has_next_page: bool,
    body: String,
}

impl Gh {
    pub fn new(root: &Path) -> Result<Self> {
        Ok(Self { program: which::which("gh").or(Err(Error::NoProgram))?, root: root.to_owned() })
    }

    fn output(&self, arguments: &[String], input: &str) -> Result<Output> {
        let run = || {
            let mut file = tempfile::tempfile()?;
            file.write_all(input.as_bytes())?;
            file.rewind()?;
            let mut command = Command::new(&self.program);
            command
                .env_remove("GH_FORCE_TTY")
                .env_remove("CLICOLOR_FORCE")
                .env("GH_PROMPT_DISABLED", "1");
            command.current_dir(&self.root).args(arguments).stdin(file).output()
        };
        run().map_err(|error| Error::Passing(error.to_string()))
    }

    /// What it prints, if it succeeds.
    pub fn run(&self, arguments: &[String], input: &str) -> Result<String> {
        let output = self.output(arguments, input)?;
        let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() {
            Ok(text(&output.stdout))
        } else {
            Err(Error::Passing(text(&output.stderr)))
        }
    }

    pub fn text(
        &self,
        host: &str,
        method: &str,
        path: &str,
        input: Option<&Value>,
    ) -> Result<String> {
        Ok(self.request(host, method, path, input)?.body)
    }

    /// The items of every page. `key` names their list, where a page is an object.
    pub fn list(&self, host: &str, path: &str, key: &str) -> Result<Vec<Value>> {
        let mut items = Vec::new();
        for page in 1.. {
            let response =
                self.request(host, "GET", &format!("{path}?per_page=100&page={page}"), None)?;
            if !response.body.trim().is_empty() {
                let page: Value = serde_json::from_str(&response.body)?;
                items.extend(
                    page.as_array().or(page[key].as_array()).into_iter().flatten().cloned(),
                );
            }
            if !response.has_next_page {
                break;
            }
        }
        Ok(items)
    }

    fn request(
        &self,
        host: &str,
        method: &str,
        path: &str,
        input: Option<&Value>,
    ) -> Result<Response> {
        let mut arguments = ["api", "--include", "--hostname", host, "--method", method, path]
            .map(str::to_owned)
            .to_vec();
        arguments.extend(input.map(|_| "--input=-".to_owned()));
        let output = self.output(&arguments, &input.map(Value::to_string).unwrap_or_default())?;
        let (text, said) =
            (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        let (head, body) = text.split_once("\r\n\r\n").unwrap_or((&text, ""));
        let header = |name: &str| {
            let mut headers = head.lines().filter_map(|line| line.split_once(": "));
            headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
        };
        let number = |name| header(name).and_then(|value| value.parse::<u64>().ok());
        let until_reset =
            number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
        let until_reset = until_reset
            .map(|time| time.saturating_sub((crate::clock::now() / 1000).unsigned_abs()) + 1);
        let wait = number("retry-after").or(until_reset).map(Duration::from_secs);
        match head.split(' ').nth(1).and_then(|status| status.parse().ok()) {
            Some(200..=299) if output.status.success() => Ok(Response {
                has_next_page: header("link").is_some_and(|links| links.contains("rel=\"next\"")),
                body: body.to_owned(),
            }),
            Some(status @ (403 | 429))
                if status == 429 || wait.is_some() || body.contains("rate limit") =>
            {
                Err(Error::RateLimit(wait.unwrap_or(LEAST_WAIT)))
            }
            Some(status @ 400..=499) => {
                Err(Error::Refused { status, message: said.trim().to_owned() })
            }
            _ => Err(Error::Passing(said.trim().to_owned())),
        }
    }
}

//! GitHub as a forge.

use rota_core::forge::{CiJob, Comment, Issue, IssueLink, Pull, PullState, Reply};
use serde_json::{Value, json};

use super::gh::Gh;
use super::{Error, Forge, NewPull, Result};

pub struct GitHub(pub Gh);

/// The parts of `https://HOST/OWNER/NAME/pull/NUMBER`, or of an issue's address.
struct Address<'a> {
    host: &'a str,
    repository: String,
    number: u64,
}

impl<'a> Address<'a> {
    fn of(url: &'a str) -> Result<Self> {
        if let [_, _, host, owner, name, _, number] = url.split('/').collect::<Vec<_>>()[..]
            && let Ok(number) = number.parse()
        {
            return Ok(Self { host, repository: format!("{owner}/{name}"), number });
        }
        Err(Error::Refused {
            status: 0,
            message: format!("`{url}` is no address of an issue or a pull request"),
        })
    }

    /// `#` in `path` stands for the number.
    fn path(&self, path: &str) -> String {
        format!("repos/{}/{}", self.repository, path.replace('#', &self.number.to_string()))
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

impl GitHub {
    fn call(&self, url: &str, method: &str, path: &str, input: Option<Value>) -> Result<String> {
        let address = Address::of(url)?;
        self.0.text(address.host, method, &address.path(path), input.as_ref())
    }

    fn get(&self, url: &str, path: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.call(url, "GET", path, None)?)?)
    }

    fn list(&self, url: &str, path: &str, key: &str) -> Result<Vec<Value>> {
        let address = Address::of(url)?;
        self.0.list(address.host, &address.path(path), key)
    }
}

impl Forge for GitHub {
    fn issue(&self, name: &str) -> Result<Issue> {
        let arguments =
            ["issue", "view", name, "--json", "url,title,body,comments"].map(str::to_owned);
        let issue: Value = serde_json::from_str(&self.0.run(&arguments, "")?)?;
        let url = text(&issue["url"]);
        let Address { repository, number, .. } = Address::of(&url)?;
        let comments = issue["comments"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|it| it["isMinimized"] != true);
        Ok(Issue {
            link: IssueLink { repository, number },
            title: text(&issue["title"]),
            body: text(&issue["body"]),
            comments: comments
                .map(|it| (text(&it["author"]["login"]), text(&it["body"])))
                .collect(),
        })
    }

    fn open(&self, pull: &NewPull<'_>) -> Result<(String, bool)> {
        let mut arguments = ["pr", "create", "--body-file", "-"].map(str::to_owned).to_vec();
        let fork = pull.fork.map(|owner| format!("{owner}:")).unwrap_or_default();
        arguments
            .extend([format!("--head={fork}{}", pull.branch), format!("--title={}", pull.title)]);
        arguments.extend(
            pull.base
                .map(|base| format!("--base={base}"))
                .into_iter()
                .chain(pull.options.iter().cloned()),
        );
        let (said, was_open) = match self.0.run(&arguments, pull.body) {
            Err(Error::Passing(said))
                if said.contains("already exists") && said.contains("/pull/") =>
            {
                (said, true)
            }
            other => (other?, false),
        };
        Ok((said.split_whitespace().last().unwrap_or_default().to_owned(), was_open))
    }

    fn pull(&self, url: &str) -> Result<Pull> {
        let pull = self.get(url, "pulls/#")?;
        let state = match (pull["merged"] == true, pull["state"] == "closed") {
            (true, _) => PullState::Merged,
            (_, true) => PullState::Closed,
            _ => PullState::Open,
        };
        Ok(Pull {
            state,
            body: text(&pull["body"]),
            head: text(&pull["head"]["sha"]).into(),
            base_branch: text(&pull["base"]["ref"]),
            base: text(&pull["base"]["sha"]).into(),
            // It is null while GitHub works that out.
            has_conflict: pull["mergeable"] == false,
        })
    }

    fn set_body(&self, url: &str, body: &str) -> Result<()> {
        self.call(url, "PATCH", "pulls/#", Some(json!({ "body": body }))).map(drop)
    }

    fn ci_jobs(&self, url: &str, commit: &str) -> Result<Vec<CiJob>> {
        let mut jobs = Vec::new();
        for run in self.list(url, &format!("commits/{commit}/check-runs"), "check_runs")? {
            let has_failed = run["conclusion"] == "failure" || run["conclusion"] == "timed_out";
            if has_failed || run["conclusion"] == "success" {
                jobs.push(CiJob {
                    id: format!("check-{}", run["id"]),
                    name: text(&run["name"]),
                    has_failed,
                    summary: ["title", "summary", "text"]
                        .map(|key| text(&run["output"][key]))
                        .join("\n")
                        .trim()
                        .to_owned(),
                    log: run["id"].as_u64().filter(|_| run["app"]["slug"] == "github-actions"),
                });
            }
        }
        let statuses = self.list(url, &format!("commits/{commit}/status"), "statuses")?;
        jobs.extend(statuses.iter().filter(|status| status["state"] != "pending").map(|status| {
            CiJob {
                id: format!("status-{}", status["id"]),
                name: text(&status["context"]),
                has_failed: status["state"] != "success",
                summary: text(&status["description"]),
                log: None,
            }
        }));
        Ok(jobs)
    }

    fn log(&self, url: &str, job: &CiJob) -> Result<String> {
        let Some(number) = job.log else { return Ok(String::new()) };
        match self.call(url, "GET", &format!("actions/jobs/{number}/logs"), None) {
            // A log expires, and a token may not be allowed to read it.
            Err(Error::Refused { .. }) => Ok(String::new()),
            log => Ok(anstream::adapter::strip_str(&log?).to_string()),
        }
    }

    fn comments(&self, url: &str) -> Result<Vec<Comment>> {
        let comment = |kind: &str, item: &Value| Comment {
            id: format!("{kind}-{}", item["id"]),
            author: text(&item["user"]["login"]),
            body: text(&item["body"]),
            thread: None,
            place: None,
        };
        let on_lines = self.list(url, "pulls/#/comments", "")?;
        let reviews = self.list(url, "pulls/#/reviews", "")?;
        let is_draft = |id: &Value| {
            reviews.iter().any(|review| review["id"] == *id && review["state"] == "PENDING")
        };
        let mut comments = Vec::new();
        for item in on_lines.iter().filter(|item| !is_draft(&item["pull_request_review_id"])) {
            let line = item["line"].as_u64().or(item["original_line"].as_u64());
            comments.push(Comment {
                thread: item["in_reply_to_id"].as_u64().or(item["id"].as_u64()),
                place: Some(
                    text(&item["path"]) + &line.map(|line| format!(":{line}")).unwrap_or_default(),
                ),
                ..comment("line", item)
            });
        }
        let asks = |review: &&Value| {
            review["state"] == "CHANGES_REQUESTED" || review["state"] == "COMMENTED"
        };
        comments.extend(reviews.iter().filter(asks).map(|review| comment("review", review)));
        comments.extend(
            self.list(url, "issues/#/comments", "")?.iter().map(|item| comment("comment", item)),
        );
        comments.retain(|comment| !comment.body.trim().is_empty());
        Ok(comments)
    }

    fn can_write(&self, url: &str, login: &str) -> Result<bool> {
        // An app's login has brackets, and a deleted account has none.
        if login.is_empty() || !login.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        {
            return Ok(false);
        }
        match self.get(url, &format!("collaborators/{login}/permission")) {
            Ok(answer) => Ok(answer["permission"] == "admin" || answer["permission"] == "write"),
            // Only those who can push may ask, so from a fork just the owner is known.
            Err(Error::Refused { status: 403 | 404, .. }) => Ok(Address::of(url)?
                .repository
                .split('/')
                .next()
                .is_some_and(|owner| owner.eq_ignore_ascii_case(login))),
            Err(error) => Err(error),
        }
    }

    fn reply(&self, url: &str, reply: &Reply) -> Result<()> {
        let path = reply.thread.map_or("issues/#/comments".to_owned(), |thread| {
            format!("pulls/#/comments/{thread}/replies")
        });
        match self.call(url, "POST", &path, Some(json!({ "body": reply.body }))) {
            // The thread has been deleted.
            Err(Error::Refused { status: 404 | 422, .. }) if reply.thread.is_some() => Ok(()),
            other => other.map(drop),
        }
    }
}

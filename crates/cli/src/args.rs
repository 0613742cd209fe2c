//! The command line.

use std::path::PathBuf;

use clap::{ArgGroup, Args, Parser, Subcommand};
use rota_core::plan::depth::Depth;

const GLOBAL: &str = "Options of every command";

/// Runs a team of coding agents: plan, build, check, review, and hand back a branch.
#[derive(Parser)]
#[command(
    name = "rota",
    version,
    after_help = "Exit codes: 0 done, 1 failed, 2 bad usage or input, 3 waiting for a person, 130 interrupted."
)]
pub struct Cli {
    /// Work as if started in DIR
    #[arg(short = 'C', value_name = "DIR", global = true, help_heading = GLOBAL)]
    pub folder: Option<PathBuf>,
    /// The run to use, by its id or the start of it [default: this project's latest]
    #[arg(long, value_name = "ID", global = true, help_heading = GLOBAL)]
    pub run: Option<String>,
    /// Print data as JSON
    #[arg(long, global = true, help_heading = GLOBAL)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Plan, build, check and review a goal
    Run(Box<Run>),
    /// Show where a run stands, and what it needs
    Status {
        /// List the runs of every project
        #[arg(long)]
        all: bool,
    },
    /// Follow and steer a run in the terminal
    Watch {
        /// Give each running agent a tmux pane too
        #[arg(long)]
        panes: bool,
    },
    /// Start, follow, review and steer runs in the browser
    Web {
        /// The port on 127.0.0.1 [default: the last one, or else a free one]
        #[arg(long, value_name = "N")]
        port: Option<u16>,
        /// Write the run to one HTML file, and serve nothing
        #[arg(long, value_name = "FILE", conflicts_with = "port")]
        export: Option<PathBuf>,
    },
    /// Show tokens, time and cost
    Cost(crate::commands::cost::Arguments),
    /// Show what happened in a run, or the receipt of one task
    Log(Log),
    /// Show what a run, or one task, has changed
    Diff {
        /// The task [default: all that has landed]
        task: Option<String>,
        /// List the files, not the lines
        #[arg(long)]
        stat: bool,
    },
    /// Approve a plan, a result or a request that is waiting for you
    Approve(Approve),
    /// Send waiting work back with a comment, or cancel it without one
    Reject {
        /// The task [default: the one that is waiting]
        task: Option<String>,
        /// What its author should do instead
        comment: Option<String>,
        /// The comment, as an option
        #[arg(
            short,
            long,
            visible_alias = "comment",
            value_name = "TEXT",
            conflicts_with = "comment"
        )]
        message: Option<String>,
    },
    /// Write to a task, to `lead` or to `all`, or answer a task's question
    Send {
        /// A task, `lead` or `all`
        to: String,
        /// The message
        text: String,
    },
    /// Add a task, or the tasks of a plan file, to a run
    Add(Add),
    /// Give a stuck, failed or cancelled task another go
    Retry {
        /// The task
        task: String,
        /// Something to tell its author
        comment: Option<String>,
    },
    /// Reopen a finished run, and have an author change its work
    Revise {
        /// What to change
        text: String,
        /// The task whose author does it [default: the last to land]
        #[arg(long, value_name = "ID")]
        task: Option<String>,
        #[command(flatten)]
        supervision: Supervision,
    },
    /// Start a run that mends what a review or a debugging run has found
    Fix {
        /// What else its builder should know
        text: Option<String>,
        /// Take uncommitted changes in, as the branch's first commit
        #[arg(long)]
        include_dirty: bool,
        #[command(flatten)]
        supervision: Supervision,
    },
    /// Pause a task, and open its conversation in your own Claude Code
    Attach {
        /// A task on the `claude` runner that is not done
        task: String,
        /// If the run then goes on here, let agents run commands with all your rights
        #[arg(long)]
        no_sandbox: bool,
    },
    /// Stop a run, with all its work saved
    Stop,
    /// Carry on with a run that was stopped, paused or cut off
    Resume {
        /// Do not wait for a usage limit that was met earlier
        #[arg(long)]
        now: bool,
        #[command(flatten)]
        supervision: Supervision,
    },
    /// Check the run's branch against yours, and merge it into your checkout
    Merge(Merge),
    /// Take in what has happened on the branch that the run came from; an agent resolves conflicts
    Sync {
        /// Another branch or commit to take in
        branch: Option<String>,
        #[command(flatten)]
        supervision: Supervision,
    },
    /// Push the run's branch, and open or update its pull request with `gh`
    Pr(Pr),
    /// Throw a run away, with its branch and all its work
    Discard {
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
    /// Free the disk space of worktrees, caches, and runs that are merged or have no work
    Clean {
        /// Clean up after every project
        #[arg(long)]
        all: bool,
    },
    /// List the roles, where each comes from, and what it overrides
    Roles,
    /// List the playbooks, or print one to copy
    Playbooks {
        /// The playbook to print
        name: Option<String>,
    },
    /// Write a short config for this project; nothing is overwritten
    Init {
        /// Also write the team, with a chief of staff, into .claude/agents
        #[arg(long, visible_aliases = ["agents", "team"])]
        roster: bool,
        /// Also write a CLAUDE.md with a section for each role
        #[arg(long)]
        claude_md: bool,
    },
    /// Check the project's role files, and exit 1 if any has a problem
    Lint {
        /// Print GitHub annotations, as is the default in GitHub Actions
        #[arg(long)]
        github: bool,
    },
    /// Measure how often a role or playbook passes a set of cases; this calls your model
    Eval(crate::commands::eval::Arguments),
    /// List, search or forget the project's notes and past reports
    Memory {
        #[command(subcommand)]
        action: Option<Memory>,
    },
    /// Watch a whole run on a toy project, with a scripted model; needs no key or network
    Demo,
    /// Serve MCP on stdio, so that Claude Code or another client can lead
    Mcp,
    /// Take jobs from a fleet, on this machine
    Worker(crate::commands::worker::Arguments),
    /// Check git, the sandbox and the runner, and run the project's setup and checks
    Doctor,
    /// Print the completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write the man pages into a folder
    Man {
        /// The folder to write into
        #[arg(value_name = "DIR")]
        into: PathBuf,
    },
    /// Allow what this repository's files ask for beyond the sandbox, until they change
    Trust {
        /// Only list what they ask for
        #[arg(long)]
        show: bool,
        /// Take the trust back
        #[arg(long, conflicts_with = "show")]
        revoke: bool,
    },
}

#[derive(Subcommand)]
pub enum Memory {
    /// List the newest
    List,
    /// List the best matches
    Search {
        /// What to look for
        #[arg(required = true)]
        words: Vec<String>,
    },
    /// Remove one, by its number
    Forget {
        /// The note's number
        #[arg(required_unless_present = "all")]
        id: Option<i64>,
        /// Remove all of this project's
        #[arg(long, conflicts_with = "id")]
        all: bool,
    },
}

#[derive(Args)]
#[command(group(ArgGroup::new("how").args(["plan", "role", "solo", "playbook", "beads"])))]
pub struct Run {
    /// What you want done; not with --plan or --beads
    #[arg(required_unless_present_any = ["plan", "playbook", "beads", "issue"], conflicts_with_all = ["plan", "beads"])]
    pub goal: Option<String>,
    /// The rest of a goal that lacks its quotes
    #[arg(hide = true)]
    pub more: Vec<String>,
    /// Take the goal from this GitHub issue, by its number or address; a goal of yours is added to it
    #[arg(long, value_name = "N", conflicts_with_all = ["plan", "beads"])]
    pub issue: Option<String>,
    /// Call the run's branch this [default: the config's `branch`]
    #[arg(long, value_name = "NAME")]
    pub branch: Option<String>,
    /// Run a written plan, in YAML or JSON
    #[arg(long, value_name = "FILE")]
    pub plan: Option<PathBuf>,
    /// Run this playbook; `rota playbooks` lists them [default: feature]
    #[arg(long, value_name = "NAME")]
    pub playbook: Option<String>,
    /// For a playbook about a diff: a branch or a range [default: your changes]
    #[arg(long, value_name = "REV", requires = "playbook")]
    pub diff: Option<String>,
    /// For a playbook over many files: only these paths or globs
    #[arg(long, value_name = "GLOB", requires = "playbook")]
    pub files: Vec<String>,
    /// Run the open beads of this epic
    #[arg(long, value_name = "EPIC")]
    pub beads: Option<String>,
    /// Give the goal to one agent of this role
    #[arg(long, value_name = "NAME")]
    pub role: Option<String>,
    /// Skip planning: one builder, then the check and a review
    #[arg(long)]
    pub solo: bool,
    /// How much review: check, self, independent or full [default: by size for a planner's plan, else independent]
    #[arg(long, value_name = "DEPTH", value_parser = depth)]
    pub review: Option<Depth>,
    /// Start from this commit [default: HEAD]
    #[arg(long, value_name = "REV")]
    pub base: Option<String>,
    /// Start with your uncommitted changes
    #[arg(long)]
    pub include_dirty: bool,
    /// Validate and show the plan, and call no model
    #[arg(long)]
    pub dry_run: bool,
    /// What plays roles that name no runner: claude, api or an ACP agent [default: the first that works]
    #[arg(long, value_name = "NAME")]
    pub runner: Option<String>,
    #[command(flatten)]
    pub supervision: Supervision,
}

#[derive(Args)]
#[group(skip)]
pub struct Merge {
    /// Make one commit of all the work [default: the config's `merge`]
    #[arg(long, group = "style")]
    pub squash: bool,
    /// Put the run's commits on top of yours, with no merge commit
    #[arg(long, group = "style")]
    pub rebase: bool,
    /// Keep the run's commits as they are, whatever the config says
    #[arg(long, group = "style")]
    pub no_squash: bool,
    /// Your own message for a squash
    #[arg(short, long, value_name = "TEXT", conflicts_with_all = ["rebase", "no_squash"])]
    pub message: Option<String>,
    /// Take what has landed of a run that is not done
    #[arg(long)]
    pub partial: bool,
    /// Run the check with no sandbox
    #[arg(long)]
    pub no_sandbox: bool,
}

#[derive(Args)]
pub struct Pr {
    /// Take what has landed of a run that is not done
    #[arg(long, conflicts_with = "follow")]
    pub partial: bool,
    /// The remote to push to [default: as your git config says, else origin]
    #[arg(long, value_name = "NAME")]
    pub remote: Option<String>,
    /// The branch to merge it into [default: the one that the run came from]
    #[arg(long, value_name = "BRANCH")]
    pub base: Option<String>,
    /// Stay with it: fix its CI, answer its comments and resolve its conflicts, until it is merged or closed
    #[arg(long)]
    pub follow: bool,
    #[command(flatten)]
    pub supervision: Supervision,
    /// Options for `gh pr create`, such as --draft
    #[arg(last = true)]
    pub options: Vec<String>,
}

/// The options of each command that supervises a run.
#[derive(Args, Clone, Default, PartialEq)]
pub struct Supervision {
    /// Approve plans without asking; nothing else is approved
    #[arg(short, long)]
    pub yes: bool,
    /// How many agents work at once [default: the run's or the config's, else 4]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub jobs: Option<u16>,
    /// The most that the run may cost in all [default: the run's or the config's, else 20]
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub budget: Option<f64>,
    /// The most that all of today's runs may cost [default: the run's or the config's, else 100]
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub daily_budget: Option<f64>,
    /// The command that every change must pass [default: the run's or the config's, else detected]
    #[arg(long, value_name = "COMMAND")]
    pub check: Option<String>,
    /// Go on though the check fails on the base; it must pass by the end
    #[arg(long)]
    pub fix_base: bool,
    /// Go on in the background, and keep the machine awake
    #[arg(long)]
    pub detach: bool,
    /// Run the jobs on the workers of this NATS server
    #[arg(long, value_name = "URL")]
    pub fleet: Option<String>,
    /// Let agents run commands with all your rights
    #[arg(long)]
    pub no_sandbox: bool,
    /// Show progress as lines, not in the full-screen view
    #[arg(long)]
    pub plain: bool,
    /// This process is the one that `--detach` started
    #[arg(long, hide = true)]
    pub detached: bool,
}

#[derive(Args)]
pub struct Log {
    /// Show this task's receipt: base, diff, checks, reviews, cost and approver
    pub task: Option<String>,
    /// Show long messages whole
    #[arg(short, long)]
    pub verbose: bool,
    /// Leave out messages, tool calls and the cost of each reply
    #[arg(long, conflicts_with = "verbose")]
    pub brief: bool,
    /// Print events as they happen, until the run stands still
    #[arg(short, long)]
    pub follow: bool,
}

#[derive(Args)]
pub struct Approve {
    /// The task [default: the one that is waiting]
    pub task: Option<String>,
    /// For a plan, how much review: check, self, independent or full
    #[arg(long, value_name = "DEPTH", value_parser = depth)]
    pub review: Option<Depth>,
    /// Change a plan in $EDITOR first
    #[arg(long)]
    pub edit: bool,
}

#[derive(Args)]
pub struct Add {
    /// What the task is to do
    #[arg(required_unless_present = "plan")]
    pub brief: Option<String>,
    /// Add the tasks of this file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["brief", "id", "role", "after", "files", "check"])]
    pub plan: Option<PathBuf>,
    /// The task's id [default: added]
    #[arg(long)]
    pub id: Option<String>,
    /// The role that does it
    #[arg(long, value_name = "NAME", default_value = "builder")]
    pub role: String,
    /// The tasks that it comes after
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub after: Vec<String>,
    /// What it may change [default: all that its role may]
    #[arg(long, value_name = "PATH", value_delimiter = ',')]
    pub files: Vec<String>,
    /// A command that it must pass, beside the project's check
    #[arg(long, value_name = "COMMAND")]
    pub check: Option<String>,
}

fn depth(name: &str) -> Result<Depth, String> {
    name.parse().map_err(|problem: rota_core::Problem| problem.with_hint())
}

pub fn dollars(text: &str) -> Result<f64, String> {
    let amount = text
        .trim_start_matches('$')
        .parse()
        .ok()
        .filter(|amount: &f64| amount.is_finite() && *amount > 0.0);
    amount.ok_or_else(|| "give an amount above 0, such as 12.50".to_owned())
}

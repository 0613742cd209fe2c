//! Opens a proposed plan in the person's editor.

use std::path::{Path, PathBuf};

use rota_core::board::{Board, Command, HoldKind, Task};
use rota_core::plan::depth::Depth;
use rota_core::plan::{self, Author, Context, Draft, TaskSpec};
use rota_core::report::Report;
use rota_core::role::Roles;
use rota_core::{Problem, TaskId};
use rota_supervisor::project::read_strictly;

#[derive(Clone)]
pub struct PlanEditor {
    task: TaskId,
    revision: u32,
    file: PathBuf,
    tasks: Vec<TaskSpec>,
    roles: Roles,
    board: Vec<TaskSpec>,
}

impl PlanEditor {
    /// Fails unless the task has a plan that waits for approval.
    pub fn new(board: &Board, task: &Task, folder: &Path) -> Result<Self, Problem> {
        let (Some(Report::Plan(plan)), true) = (task.report(), task.is_held_for(&HoldKind::Plan))
        else {
            return Err(Problem::new(format!("`{}` has no plan to change", task.id())));
        };
        Ok(Self {
            task: task.id().clone(),
            revision: task.revision(),
            // One file for each version of the plan, so that edits outlast a mistake in them.
            file: folder.join(format!("{}-{}.yaml", task.id(), task.revision())),
            tasks: plan.tasks.clone(),
            roles: board.charter().roles.clone(),
            board: board.context_of_plan(task.id())?.board.into_iter().cloned().collect(),
        })
    }

    /// Returns the approval of the plan as the person leaves it.
    pub fn edit(&self, depth: Option<Depth>) -> Result<Command, Problem> {
        let failed =
            |error: std::io::Error| Problem::new(format!("the plan cannot be edited: {error}"));
        if !self.file.exists() {
            let text = format!(
                "# Save and quit to approve this plan. To go back, quit with an error, such as :cq.\n{}",
                plan::to_yaml(&self.tasks)
            );
            fs_err::write(&self.file, text).map_err(failed)?;
        }
        let editor = ["VISUAL", "EDITOR"]
            .iter()
            .find_map(|name| std::env::var(name).ok().filter(|editor| !editor.is_empty()));
        if editor.is_none() && !std::io::IsTerminal::is_terminal(&std::io::stdin()) {
            return Err(Problem::new("there is no terminal to edit the plan in")
                .hint("set EDITOR to a command that needs none"));
        }
        // As for git, the variable holds a command line.
        let script = format!("{} \"$1\"", editor.as_deref().unwrap_or("vi"));
        let mut shell = std::process::Command::new("sh");
        if !shell.args(["-c", &script, "sh"]).arg(&self.file).status().map_err(failed)?.success() {
            return Err(Problem::new(
                "the editor ended with an error, so the plan is not approved",
            ));
        }
        let context = Context {
            roles: &self.roles,
            author: Author::Person,
            board: self.board.iter().collect(),
            may_be_empty: false,
        };
        let tasks =
            Draft::parse(&read_strictly(&self.file)?).and_then(|draft| draft.validate(&context));
        let plan = Some(tasks.map_err(|problem| problem.in_file(self.file.display()))?);
        Ok(Command::Approve {
            task: Some(self.task.clone()),
            seen: Some(self.revision),
            depth,
            plan,
        })
    }
}

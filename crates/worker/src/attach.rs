//! A person's turn in a task's worktree.

//! Runs cases against a role or playbook.

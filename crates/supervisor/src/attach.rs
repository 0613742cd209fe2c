//! Hands a task's conversation to the person.

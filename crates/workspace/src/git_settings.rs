//! The part of the person's git config that worktrees get. It runs nothing and holds no credential.

use crate::Result;
use crate::git::{self, Git};

/// A key as git lists it, and its value.
pub(crate) type Setting = (String, String);

/// Rota's own git has these too. It lacks `core.safecrlf`, which would refuse to save an agent's file.
const LINE_ENDINGS: [&str; 2] = ["core.autocrlf", "core.eol"];

/// Each is a section and a name, with any subsection between them.
const SHOWN: [(&str, &str); 10] = [
    ("init", "defaultbranch"),
    ("core", "autocrlf"),
    ("core", "eol"),
    ("core", "safecrlf"),
    ("remote", "url"),
    ("remote", "fetch"),
    ("branch", "remote"),
    ("branch", "merge"),
    ("submodule", "url"),
    ("submodule", "active"),
];

pub(crate) fn read(git: &Git) -> Result<Vec<Setting>> {
    let listing = git.bytes(&["config", "--list", "-z"])?;
    let shown = git::fields(&listing).filter_map(|entry| {
        let entry = String::from_utf8_lossy(entry);
        let (key, value) = entry.split_once('\n').unwrap_or((&entry, "true"));
        let (section, _, name) = split_key(key)?;
        let value = match name {
            "url" | "remote" => without_credentials(value)?,
            _ => value.to_owned(),
        };
        is_shown(key, section, name).then(|| (key.to_owned(), value))
    });
    Ok(shown.collect())
}

/// A remote may be named by its URL.
fn is_shown(key: &str, section: &str, name: &str) -> bool {
    SHOWN.contains(&(section, name)) && !key.contains("://") && !key.contains('\n')
}

pub(crate) fn line_endings(settings: &[Setting]) -> impl Iterator<Item = &Setting> {
    settings.iter().filter(|(key, _)| LINE_ENDINGS.contains(&key.as_str()))
}

/// The text of a job's own `.gitconfig`. Hooks and tests see the author that the commits will have.
pub(crate) fn for_home(settings: &[Setting], (name, email): &(String, String)) -> String {
    let of_init: Vec<Setting> =
        settings.iter().filter(|(key, _)| key.starts_with("init.")).cloned().collect();
    format!(
        "[user]\nname = \"{}\"\nemail = \"{}\"\n{}",
        escape(name),
        escape(email),
        to_file(&of_init)
    )
}

fn escape(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}

/// The text of a config file. A fleet's worker got `settings` from another machine, so they are sifted again.
pub(crate) fn to_file(settings: &[Setting]) -> String {
    let entries = settings.iter().filter_map(|(key, value)| {
        let (section, subsection, name) = split_key(key)?;
        let subsection = subsection.map(|it| format!(" \"{}\"", escape(it))).unwrap_or_default();
        is_shown(key, section, name)
            .then(|| format!("[{section}{subsection}]\n{name} = \"{}\"\n", escape(value)))
    });
    entries.collect()
}

fn split_key(key: &str) -> Option<(&str, Option<&str>, &str)> {
    let (section, rest) = key.split_once('.')?;
    Some(
        rest.rsplit_once('.')
            .map_or((section, None, rest), |(sub, name)| (section, Some(sub), name)),
    )
}

/// `None` for the address of a remote helper, which may hold anything.
fn without_credentials(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once("://").map_or((None, url), |(it, rest)| (Some(it), rest));
    if scheme.unwrap_or(url).contains("::") {
        return None;
    }
    // Over SSH the user is an account such as `git`. Over HTTP it is often a token.
    let is_account = |user: &str| {
        scheme.is_none_or(|scheme| ["ssh", "file"].contains(&scheme)) && !user.contains(':')
    };
    let rest = match rest.rsplit_once('@') {
        Some((user, place)) if !is_account(user) => place,
        _ => rest,
    };
    Some(match scheme {
        Some(scheme) => format!("{scheme}://{}", rest.split(['?', '#']).next()?),
        None => rest.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_loses_its_credentials_and_nothing_else() {
        for (url, shown) in [
            ("https://me:p@ss/word@example.com/a.git", Some("https://example.com/a.git")),
            ("https://token@example.com/a.git", Some("https://example.com/a.git")),
            ("https://example.com/a.git?token=x", Some("https://example.com/a.git")),
            ("ssh://git:word@example.com/a", Some("ssh://example.com/a")),
            ("ssh://git@example.com:22/a", Some("ssh://git@example.com:22/a")),
            ("git@example.com:a/b.git", Some("git@example.com:a/b.git")),
            ("../lib", Some("../lib")),
            ("ext::tunnel --key word", None),
        ] {
            assert_eq!(without_credentials(url).as_deref(), shown);
        }
    }
}

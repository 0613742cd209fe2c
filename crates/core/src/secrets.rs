//! Finds credentials in the lines that a change adds.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::ecosystem::file_name;
use crate::text::is_test_path;

const ALPHANUMERIC: &str = "[0-9A-Za-z]";
const URL_SAFE: &str = "[0-9A-Za-z_-]";
const HEX: &str = "[0-9a-f]";

/// What each token is, how it starts, what follows, and the least length of that.
///
/// The formats agree with the rules of Gitleaks 8.30 (<https://github.com/gitleaks/gitleaks>). Only
/// those with a prefix of their own are here, since the others mostly match harmless text.
const TOKENS: [(&str, &str, &str, usize); 27] = [
    ("a 1Password token", "ops_eyJ", "[0-9A-Za-z+/]", 250),
    ("an age key", "AGE-SECRET-KEY-1", ALPHANUMERIC, 58),
    ("an Anthropic key", "sk-ant-[a-z]+[0-9]{2}-", URL_SAFE, 80),
    ("an AWS access key", "A[KS]IA", "[2-7A-Z]", 16),
    ("a Databricks token", "dapi", HEX, 32),
    ("a DigitalOcean token", "do[opr]_v1_", HEX, 64),
    ("a Doppler token", r"dp\.pt\.", ALPHANUMERIC, 43),
    ("a GitHub token", "gh[oprsu]_", ALPHANUMERIC, 36),
    ("a GitHub token", "github_pat_", URL_SAFE, 82),
    ("a GitLab token", "gl(?:pat|dt|ptt)-", URL_SAFE, 20),
    ("a Google API key", "AIza", URL_SAFE, 35),
    ("a Grafana token", "glsa_", URL_SAFE, 41),
    ("a Hugging Face token", "hf_", "[A-Za-z]", 34),
    ("a Linear key", "lin_api_", ALPHANUMERIC, 40),
    ("an npm token", "npm_", ALPHANUMERIC, 36),
    ("an OpenAI key", "sk-[0-9A-Za-z_-]{20,}T3BlbkFJ", URL_SAFE, 20),
    ("a PlanetScale password", "pscale_pw_", URL_SAFE, 32),
    ("a Pulumi token", "pul-", HEX, 40),
    ("a PyPI token", "pypi-AgEIcHlwaS5vcmc", URL_SAFE, 50),
    ("a RubyGems key", "rubygems_", HEX, 48),
    ("a SendGrid key", r"SG\.[0-9A-Za-z_-]{22}\.", URL_SAFE, 43),
    ("a Sentry token", "sntryu_", HEX, 64),
    ("a Shopify token", "shpat_", HEX, 32),
    ("a Slack token", "xox[bpe]-[0-9]{10,13}-", URL_SAFE, 24),
    ("a Slack webhook", r"hooks\.slack\.com/services/", "[0-9A-Za-z+/]", 43),
    ("a Stripe key", "[rs]k_live_", ALPHANUMERIC, 20),
    ("a Vault token", r"hvs\.", URL_SAFE, 90),
];

const PRIVATE_KEY: &str =
    r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\n|[\w-]+:.*\n)*([0-9A-Za-z+/]{40,})";

/// A token that holds one of these was made up.
const PLACEHOLDERS: [&str; 9] =
    ["example", "xxxxx", "dummy", "fake", "your", "test", "redacted", "abcdef", "123456"];

/// A shorter value turns up in code by chance.
pub const SHORTEST: usize = 8;

pub struct Secret<'a> {
    pub kind: &'static str,
    pub text: &'a str,
}

/// The credentials in `text`, which was added to the file at `path`.
pub fn find<'a>(path: &str, text: &'a str) -> Vec<Secret<'a>> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let each = TOKENS.map(|(_, start, rest, least)| format!("{start}({rest}{{{least},}})"));
        Regex::new(&format!(r"(?-u:\b)(?:{})", each.join("|"))).expect("it is valid")
    });
    static KEY: LazyLock<Regex> = LazyLock::new(|| Regex::new(PRIVATE_KEY).expect("it is valid"));

    let shows_samples = is_test_path(path) || is_documentation(path);
    let mut secrets = Vec::new();
    for token in TOKEN.captures_iter(text) {
        let groups = token.iter().skip(1).zip(TOKENS);
        for (rest, (kind, ..)) in groups.filter_map(|(group, format)| Some((group?, format))) {
            let lower = rest.as_str().to_lowercase();
            let is_made_up = PLACEHOLDERS.iter().any(|word| lower.contains(word))
                || (shows_samples && lower.chars().collect::<HashSet<_>>().len() < 10);
            if !is_made_up {
                secrets.push(Secret { kind, text: token.get_match().as_str() });
            }
        }
    }
    // Tests of TLS or signing need real keys, which are made for them.
    if !shows_samples && text.contains("PRIVATE KEY") {
        let keys = KEY.captures_iter(text).filter_map(|key| key.get(1));
        secrets.extend(keys.map(|key| Secret { kind: "a private key", text: key.as_str() }));
    }
    secrets
}

/// `text` without its credentials, for a commit message or a pull request.
pub fn redact(text: &str) -> String {
    find("", text).iter().fold(text.to_owned(), |text, secret| {
        text.replace(secret.text, &format!("[{}]", secret.kind))
    })
}

fn is_documentation(path: &str) -> bool {
    let words = ["md", "mdx", "rst", "example", "sample", "template"];
    file_name(path).split('.').skip(1).any(|extension| words.contains(&extension))
}

fn is_secret_name(name: &str) -> bool {
    const ENDINGS: [&str; 9] =
        ["key", "secret", "token", "pass", "passwd", "password", "credentials", "dsn", "salt"];
    let name = name.to_lowercase();
    name.split(|c: char| !c.is_ascii_alphabetic())
        .any(|word| ENDINGS.iter().any(|end| word.ends_with(end)))
}

/// Whether any address in `text` has a login.
pub fn has_password(text: &str) -> bool {
    let hosts = text.split("://").skip(1).filter_map(|rest| rest.split(['/', ' ']).next());
    hosts.into_iter().any(|host| host.contains('@'))
}

/// Whether a variable's name or value looks like that of a credential.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    let is_header = ["AUTH", "HEADERS", "COOKIE", "WEBHOOK", "_PAT", "_PWD", "_PW", "_SK"]
        .iter()
        .any(|word| name.ends_with(word) || name.contains(&format!("{word}_")));
    is_secret_name(name) || is_header || has_password(value) || !find("", value).is_empty()
}

/// The values worth guarding in a file of settings such as `.env`, as `KEY=value` or `key: value`.
pub fn values_in(settings: &str) -> Vec<&str> {
    const OTHER_ENDINGS: [&str; 9] =
        ["AUTH", "COOKIE", "HEADERS", "WEBHOOK", "WEBHOOK_URL", "_PAT", "_PWD", "_PW", "_SK"];
    let unquoted =
        |text| str::trim_matches(text, |c: char| c.is_whitespace() || "\"',{}[]".contains(c));
    // A file such as Rails' `master.key` is one value.
    let is_one_value =
        |text: &&str| text.len() > 16 && text.chars().all(|c| c.is_ascii_alphanumeric());
    let mut values = Vec::from_iter(Some(settings.trim()).filter(is_one_value));
    let pairs = settings.lines().flat_map(|line| {
        if line.contains("\":") {
            line.split(',').filter_map(|field| field.rsplit_once("\":")).collect()
        } else if line.starts_with("//") {
            // In an `.npmrc`, the name holds an address.
            Vec::from_iter(line.split_once('='))
        } else {
            Vec::from_iter(line.split_once(['=', ':']))
        }
    });
    for (name, value) in pairs {
        let value = unquoted(value.split(" #").next().unwrap_or(value));
        let login = value.split_once("://").and_then(|(_, rest)| rest.split_once('@'));
        if let Some((_, password)) = login.and_then(|(login, _)| login.split_once(':')) {
            values.push(password);
        } else if is_secret_name(name)
            || OTHER_ENDINGS.iter().any(|end| unquoted(name).ends_with(end))
        {
            values.push(value);
        }
    }
    // A plain word, such as `postgres`, is a default and no secret.
    let is_word = |value: &str| value.len() <= 12 && value.chars().all(|c| c.is_ascii_lowercase());
    values.retain(|value| value.len() >= SHORTEST && !is_word(value));
    values
}

/// Takes `values` out of every text in a report, since its words go into commits and pull requests.
pub fn hide(report: &mut Value, values: &[String]) {
    match report {
        Value::String(text) => {
            values.iter().for_each(|value| *text = text.replace(value, "[a secret]"))
        }
        Value::Array(items) => items.iter_mut().for_each(|item| hide(item, values)),
        Value::Object(fields) => fields.values_mut().for_each(|field| hide(field, values)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kinds(path: &str, text: &str) -> Vec<&'static str> {
        find(path, text).into_iter().map(|secret| secret.kind).collect()
    }

    #[test]
    fn real_tokens_are_found_anywhere_and_samples_only_outside_tests() {
        let random = "q7Rk2Lm9Zp4W".repeat(3);
        let key = format!("-----BEGIN RSA PRIVATE {}-----\n{random}{random}\n", "KEY");
        let (real, sample) = (format!("t = 'ghp_{random}'"), format!("ghp_{}", "A".repeat(36)));
        assert_eq!(kinds("tests/test_api.py", &real), ["a GitHub token"]);
        assert_eq!(kinds(".env.production", &sample), ["a GitHub token"]);
        assert_eq!(redact(&real), "t = '[a GitHub token]'");
        assert_eq!(kinds("deploy/id", &key), ["a private key"]);
        for (path, text) in [
            ("tests/test_api.py", sample.as_str()),
            (".env.example", &sample),
            ("pkg/testdata/server.pem", &key),
            ("src/aws.rs", "AKIAIOSFODNN7EXAMPLE"),
            ("src/pem.rs", "starts_with(\"-----BEGIN PRIVATE KEY-----\")"),
        ] {
            assert_eq!(kinds(path, text), [""; 0], "{path}");
        }
    }

    #[test]
    fn only_the_secret_values_of_settings_are_guarded() {
        let settings = "export PAY_KEY=\"PLANTED-VALUE\" # live\r\nKEYCLOAK_URL=http://localhost:8080\nDB=pg://app:s3cr3t-pw@db/app\n\
                        DB_PASSWORD=postgres\n  \"token\": \"json-token-1\",";
        assert_eq!(values_in(settings), ["PLANTED-VALUE", "s3cr3t-pw", "json-token-1"]);
        let others =
            "DB_PWD=Other-one\nSMTP_PASSWORD=correcthorsebattery\nAUTH_URL=http://localhost:3000";
        assert_eq!(values_in(others), ["Other-one", "correcthorsebattery"]);
        let shapes = "//registry.example/:_authToken=Npm-token-1\n{\"a\":1,\"db\":{\"password\":\"Json-pass-1\"}}";
        assert_eq!(values_in(shapes), ["Npm-token-1", "Json-pass-1"]);
        assert_eq!(values_in("0123456789abcdef0123\n"), ["0123456789abcdef0123"]);
    }
}

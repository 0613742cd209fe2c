//! Where a fleet's servers are, and how to sign in to them.

use async_nats::ConnectOptions;
use rota_core::Problem;
use rota_core::fleet::without_credentials;
use url::Url;

use crate::Result;

pub(crate) const HOW_TO_SIGN_IN: &str = "give credentials in NATS_CREDS, NATS_NKEY, NATS_TOKEN, or \
     NATS_USER and NATS_PASSWORD, and certificates in NATS_CA, NATS_CERT and NATS_KEY";

pub(crate) struct Address {
    /// The servers' URLs, with their credentials removed.
    pub servers: Vec<String>,
    pub is_loopback: bool,
    pub has_tls: bool,
    user: Option<String>,
    password: Option<String>,
    token: Option<String>,
    /// This field and those below it are paths of files.
    credentials: Option<String>,
    nkey: Option<String>,
    authority: Option<String>,
    certificate: Option<(String, String)>,
}

impl Address {
    /// `urls` are separated by commas. `env` reads the variables that the `nats` tool uses too.
    pub fn parse(urls: &str, env: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let shown = without_credentials(urls);
        let parse = |text: &str| {
            let full =
                if text.contains("://") { text.to_owned() } else { format!("nats://{text}") };
            Url::parse(&full)
                .ok()
                .filter(|url| url.has_host() && ["nats", "tls"].contains(&url.scheme()))
                .ok_or_else(|| {
                    Problem::new(format!("`{shown}` is no address of a NATS server"))
                        .hint("write it as nats://HOST:4222 or tls://HOST:4222")
                })
        };
        let urls = urls.split(',').map(parse).collect::<std::result::Result<Vec<_>, _>>()?;
        let (user, password, token) = match urls.iter().find(|url| !url.username().is_empty()) {
            Some(url) if url.password().is_none() => (None, None, Some(decode(url.username()))),
            Some(url) => (Some(decode(url.username())), url.password().map(decode), None),
            None => (env("NATS_USER"), env("NATS_PASSWORD"), env("NATS_TOKEN")),
        };
        let (authority, certificate) = (env("NATS_CA"), env("NATS_CERT").zip(env("NATS_KEY")));
        let address = Self {
            servers: urls.iter().map(|url| without_credentials(url.as_str())).collect(),
            is_loopback: urls.iter().all(is_loopback),
            has_tls: urls.iter().any(|url| url.scheme() == "tls")
                || authority.is_some()
                || certificate.is_some(),
            user,
            password,
            token,
            credentials: env("NATS_CREDS"),
            nkey: env("NATS_NKEY"),
            authority,
            certificate,
        };
        address.ensure_guarded(address.has_credentials())?;
        Ok(address)
    }

    pub fn has_credentials(&self) -> bool {
        [&self.user, &self.token, &self.credentials, &self.nkey].iter().any(|way| way.is_some())
    }

    /// Refuses an open server off loopback, since anyone who reaches it can run code on workers.
    pub fn ensure_guarded(&self, has_sign_in: bool) -> Result<()> {
        if self.is_loopback || self.has_tls || has_sign_in {
            return Ok(());
        }
        let problem = Problem::new(format!(
            "{self} is not on loopback and has neither credentials nor TLS, and workers run code"
        ));
        Err(problem.hint(format!("have the server require them; {HOW_TO_SIGN_IN}")).into())
    }

    pub fn options(&self) -> Result<ConnectOptions> {
        let mut options = ConnectOptions::new().name("rota").require_tls(self.has_tls);
        if let Some(user) = self.user.clone() {
            options = options.user_and_password(user, self.password.clone().unwrap_or_default());
        }
        if let Some(token) = self.token.clone() {
            options = options.token(token);
        }
        if let Some(file) = &self.credentials {
            options = options.credentials(&fs_err::read_to_string(file)?)?;
        }
        if let Some(file) = &self.nkey {
            options = options.nkey(fs_err::read_to_string(file)?.trim().to_owned());
        }
        if let Some(file) = &self.authority {
            options = options.add_root_certificates(file.into());
        }
        if let Some((certificate, key)) = &self.certificate {
            options = options.add_client_certificate(certificate.into(), key.into());
        }
        // A server on loopback may advertise other servers that are not on loopback.
        if !self.has_tls && !self.has_credentials() {
            options = options.ignore_discovered_servers();
        }
        Ok(options)
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.servers.join(","))
    }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}

/// Undoes a URL's percent-encoding. The form decoder would also read `+`, `&` and `=`.
fn decode(text: &str) -> String {
    let text = text.replace('+', "%2B").replace('&', "%26").replace('=', "%3D");
    url::form_urlencoded::parse(text.as_bytes()).map(|(text, _)| text).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_open_server_must_be_on_loopback() {
        let parse = |urls| Address::parse(urls, |_| None);
        for urls in ["localhost:4222", "nats://127.0.0.1:1,nats://[::1]:2", "tls://build.invalid"] {
            assert!(parse(urls).is_ok(), "{urls}");
        }
        for urls in ["nats://build.invalid", "localhost,build.invalid", "localhost.invalid"] {
            assert!(parse(urls).err().unwrap().to_string().contains("neither credentials nor TLS"));
        }
        let address = parse("nats://ann:a%40b+c@build.invalid:4222").unwrap();
        assert_eq!(address.password.as_deref(), Some("a@b+c"));
        assert_eq!(address.to_string(), "nats://build.invalid:4222");
        assert!(address.ensure_guarded(false).is_err(), "the server must ask for them");
    }
}

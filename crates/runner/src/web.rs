//! `fetch`: a page as Markdown, through a cache that all of a project's agents share.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fs_err as fs;
use reqwest::{Response, Url, header};
use rota_core::job::Signal;
use rota_core::policy::{self, Policy};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::JobContext;

const MAX_BYTES: usize = 10 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 10;
/// How much of a page one call returns.
const PART_CHARS: usize = 30_000;

#[derive(Serialize, Deserialize)]
struct Page {
    /// Each URL of the redirect chain, and whether it is private. A job must be allowed all of them
    /// to read the cached page.
    hops: Vec<(String, bool)>,
    text: String,
}

fn entry(cache: &Path, url: &str) -> Option<(Url, PathBuf)> {
    let mut url = Url::parse(url).ok()?;
    url.set_fragment(None);
    let name = hex::encode(&Sha256::digest(url.as_str().trim_end_matches('/'))[..16]);
    Some((url, cache.join(name)))
}

fn load(file: &Path) -> Option<Page> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}

/// The text of a page that was fetched at any time.
pub(crate) fn fetched(cache: &Path, url: &str) -> Option<String> {
    Some(load(&entry(cache, url)?.1)?.text)
}

pub(crate) async fn read(
    context: &JobContext<'_>,
    address: &str,
    offset: usize,
) -> Result<String, String> {
    let policy = &context.job.policy;
    let (url, file) = entry(&context.web_cache, address)
        .ok_or_else(|| format!("{address} is not a web address."))?;
    policy.judge_fetch(&url, false)?;
    // Only the job that holds the lock downloads. The others then find the page in the cache.
    let lock = file.with_extension("lock");
    let take_lock = || {
        fs::create_dir_all(&context.web_cache)
            .and_then(|()| fs::File::create(lock))
            .and_then(|lock| lock.lock().map(|()| lock))
    };
    let _lock = tokio::task::block_in_place(take_lock).map_err(|error| error.to_string())?;

    let age = fs::metadata(&file).ok().and_then(|file| file.modified().ok()?.elapsed().ok());
    let is_fresh = age.is_some_and(|age| age < context.job.limits.fetch_expiry);
    let cached = if is_fresh { load(&file) } else { None };
    let was_cached = cached.is_some();
    let page = match cached {
        Some(page) => page,
        None => {
            let download = context
                .cancel
                .run_until_cancelled(tokio::time::timeout(TIME_LIMIT, download(url, policy)))
                .await;
            let page = download.and_then(Result::ok).ok_or_else(|| {
                format!("There was no whole answer within {} s.", TIME_LIMIT.as_secs())
            })??;
            let json = serde_json::to_vec(&page).map_err(|error| error.to_string())?;
            for (_, file) in page.hops.iter().filter_map(|(hop, _)| entry(&context.web_cache, hop))
            {
                fs::write(file, &json).map_err(|error| error.to_string())?;
            }
            page
        }
    };
    for (hop, is_private) in &page.hops {
        policy.judge_fetch(&Url::parse(hop).map_err(|error| error.to_string())?, *is_private)?;
    }
    context.link.tell(Signal::Fetched { url: address.to_owned(), was_cached });

    let part: String = page.text.chars().skip(offset).take(PART_CHARS).collect();
    let length = page.text.chars().count();
    let next = offset.saturating_add(PART_CHARS);
    Ok(if next < length {
        format!("{part}\n\n[The page has {length} characters. Go on with offset {next}.]")
    } else {
        part
    })
}

/// Follows redirects itself, to judge each address, and connects only to what it has judged.
async fn download(mut url: Url, policy: &Policy) -> Result<Page, String> {
    let mut hops = Vec::new();
    for _ in 0..=MAX_REDIRECTS {
        policy.judge_fetch(&url, false)?;
        let addresses: Vec<SocketAddr> = tokio::task::block_in_place(|| url.socket_addrs(|| None))
            .map_err(|error| format!("{url} cannot be found: {error}"))?;
        let is_private = addresses.iter().any(|address| policy::is_private(address.ip()));
        policy.judge_fetch(&url, is_private)?;
        hops.push((url.to_string(), is_private));

        let failed = |error: reqwest::Error| {
            format!("{url} cannot be fetched: {}", crate::causes(&error.without_url()))
        };
        let client = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(concat!("rota/", env!("CARGO_PKG_VERSION")));
        let client = client
            .resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses)
            .build()
            .map_err(failed)?;
        let response = client
            .get(url.clone())
            .send()
            .await
            .and_then(Response::error_for_status)
            .map_err(failed)?;
        let location = response.headers().get(header::LOCATION);
        match location.and_then(|location| url.join(location.to_str().ok()?).ok()) {
            Some(next) if response.status().is_redirection() => url = next,
            _ => return Ok(Page { hops, text: markdown(response).await? }),
        }
    }
    Err(format!("There were more than {MAX_REDIRECTS} redirects."))
}

async fn markdown(mut response: Response) -> Result<String, String> {
    let kind = response.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let kind = kind.unwrap_or("text/plain").to_lowercase();
    let text_kinds = ["text/", "json", "xml", "javascript", "yaml", "toml"];
    if !text_kinds.iter().any(|part| kind.contains(part)) {
        return Err(format!("That is {kind}, which is not text."));
    }
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| crate::causes(&error))? {
        bytes.extend(chunk);
        if bytes.len() > MAX_BYTES {
            return Err("The page is larger than the limit of 10 MiB.".to_owned());
        }
    }
    let charset = kind.split_once("charset=").and_then(|(_, label)| {
        encoding_rs::Encoding::for_label(label.trim_matches('"').as_bytes())
    });
    let text = charset.unwrap_or(encoding_rs::UTF_8).decode(&bytes).0;
    if !kind.contains("html") {
        return Ok(text.into_owned());
    }
    let converter = htmd::HtmlToMarkdown::builder()
        .skip_tags(vec!["script", "style", "nav", "svg", "noscript"])
        .build();
    tokio::task::block_in_place(|| converter.convert(&text)).map_err(|error| error.to_string())
}

//! Tells from an API's words whether an error will last. Both of Rota's own runners go by this.

/// No request works until a person acts.
const OF_THE_ACCOUNT: [&str; 16] = [
    "billing_not_active",
    "billing_hard_limit_reached",
    "credit balance",
    "insufficient_quota",
    "insufficient credits",
    "insufficient balance",
    "exceeded_current_quota",
    "spend_limit_reached",
    "spend limit",
    "reached your specified api usage limits",
    "reached your specified workspace api usage limits",
    "organization has been disabled",
    "disabled organization",
    "budget_exceeded",
    "api_key_invalid",
    "user location is not supported",
];

/// The last is OpenAI's 429 for a request that is larger than a whole minute's limit.
const OF_LENGTH: [&str; 13] = [
    "prompt is too long",
    "input is too long",
    "maximum prompt length",
    "reduce the length of",
    "exceeded model token limit",
    "context window limit",
    "context_length_exceeded",
    "exceed_context_size",
    "maximum context length",
    "contextwindowexceeded",
    "exceeds the context window",
    "exceeds the maximum number of tokens",
    "request too large",
];

fn has_any(text: &str, signs: &[&str]) -> bool {
    let text = text.to_lowercase();
    signs.iter().any(|sign| text.contains(sign))
}

pub fn is_of_the_account(text: &str) -> bool {
    has_any(text, &OF_THE_ACCOUNT)
}

/// The model's own limit on a reply, from an error that says that more was asked for.
pub fn output_limit(text: &str) -> Option<u32> {
    let (before, _) = text.split_once(", which is the maximum allowed number of output tokens")?;
    before.rsplit(' ').next()?.parse().ok()
}

/// The HTTP status that an error within a stream stands for.
pub fn status_of(error: &serde_json::Value) -> Option<u16> {
    let number = error["code"].to_string().trim_matches('"').parse().ok();
    let named =
        [&error["code"], &error["type"]].into_iter().find_map(|name| match name.as_str()? {
            "invalid_request_error" | "invalid_prompt" | "not_found_error" => Some(400),
            "authentication_error" | "permission_error" | "billing_error" => Some(401),
            _ => None,
        });
    number.filter(|status| (400..600).contains(status)).or(named)
}

/// Whether the same request may work later.
pub fn is_passing(status: u16) -> bool {
    // 501 and 505 say that the server lacks the feature.
    matches!(status, 408 | 409 | 429 | 500 | 502..=504 | 506..)
}

pub fn is_too_long(text: &str) -> bool {
    has_any(text, &OF_LENGTH)
}

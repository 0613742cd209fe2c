//! Tells from an API's words whether an error will last. Both of Rota's own runners go by this.

/// No request works until a person acts.
const OF_THE_ACCOUNT: [&str; 14] = [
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
const OF_LENGTH: [&str; 8] = [
    "prompt is too long",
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

pub fn is_too_long(text: &str) -> bool {
    has_any(text, &OF_LENGTH)
}

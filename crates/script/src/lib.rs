//! A scripted model: a server on loopback that speaks Anthropic's, OpenAI's and Gemini's APIs, and replays a
//! scenario. It refuses the requests that the real APIs refuse. The tests, the benchmark and the demo all use it.

mod anthropic;
mod dialect;
mod gemini;
mod openai;
mod reply;
mod request;
mod responses;
mod rules;
mod scenario;
mod server;
mod weight;

pub use reply::Reply;
pub use request::{Request, ToolResult};
pub use scenario::Scenario;
pub use server::Model;
pub use weight::Weight;

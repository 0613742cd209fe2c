//! A scripted model: a server on loopback that speaks the Messages API, or OpenAI's, and replays a scenario.
//! The tests, the benchmark and the demo all use it. Nothing else is ever faked.

mod openai;
mod reply;
mod request;
mod responses;
mod scenario;
mod server;
mod weight;

pub use reply::Reply;
pub use request::{Request, ToolResult};
pub use scenario::Scenario;
pub use server::Model;
pub use weight::Weight;

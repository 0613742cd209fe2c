//! The live page and the MCP server, timed as their clients see them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use rota_script::Model;
use serde_json::{Value, json};

use super::Times;
use crate::stats::timed;
use crate::world::World;
use crate::{Result, processes};

/// The server's time for each page, with no browser's.
pub fn page(world: &World, run: &str) -> Result<Times> {
    let mut command = world.command(&world.rota);
    let server = command.arg("web").stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let url =
        BufReader::new(server.stdout.ok_or("no output")?).lines().next().ok_or("no address")??;
    let (host, token) = url.trim_start_matches("http://").split_once('/').ok_or("no token")?;
    let get = |path: &str| -> Result<()> {
        let (mut stream, mut answer) = (TcpStream::connect(host)?, String::new());
        write!(stream, "GET /{token}{path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n")?;
        stream.read_to_string(&mut answer)?;
        if answer.starts_with("HTTP/1.1 200") { Ok(()) } else { Err(answer.into()) }
    };
    let pages = [
        ("The page of all runs", String::new()),
        ("The page of the run", format!("run/{run}/")),
        ("The page of the task", format!("run/{run}/task/big")),
    ];
    let times = pages.into_iter().map(|(what, path)| Ok((what.to_owned(), timed(|| get(&path))?)));
    let times = times.collect();
    processes::end_all();
    times
}

pub fn mcp(world: &World, model: &Model) -> Result<Times> {
    let mut command = world.command_on(model, &world.rota);
    let server = command.arg("mcp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut input, output) = server.stdin.zip(server.stdout).ok_or("no pipes")?;
    let mut answers = BufReader::new(output).lines();
    let mut ask = |method: &str, params: &Value| -> Result<()> {
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        writeln!(input, "{request}")?;
        let answer: Value = serde_json::from_str(&answers.next().ok_or("no answer")??)?;
        let is_good = answer["result"].is_object() && answer["result"]["isError"] != true;
        if is_good { Ok(()) } else { Err(answer.to_string().into()) }
    };
    let client = json!({ "name": "bench", "version": "1" });
    let hello =
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
    ask("initialize", &hello)?;
    let calls = [
        ("board", json!({})),
        ("wait", json!({ "seconds": 0 })),
        ("report", json!({ "task": "big" })),
        ("send", json!({ "to": "big", "text": "Hello" })),
        ("add_tasks", json!({ "tasks": [{ "id": "more", "brief": "Wait.", "after": ["big"] }] })),
        ("remember", json!({ "text": "A file is large." })),
        ("recall", json!({ "query": "file" })),
        ("start", json!({ "goal": "Is it so?", "playbook": "recon" })),
    ];
    let time = |(name, arguments): (&str, Value)| {
        let call = json!({ "name": name, "arguments": arguments });
        Ok((format!("MCP `{name}`"), timed(|| ask("tools/call", &call))?))
    };
    let times = calls.into_iter().map(time).collect();
    processes::end_all();
    times
}

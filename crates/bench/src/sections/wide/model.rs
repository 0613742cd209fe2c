//! A model that ends each task of each playbook in one reply.

use rota_script::{Model, Reply, Request, Scenario};
use serde_json::json;

use crate::{Result, work};

/// `writes_diff` is a command that prints a builder's new lines.
pub fn start(writes_diff: &str) -> Result<Model> {
    // In pieces, since one large file would wait for a person's approval.
    let write = format!("{writes_diff} | split -l 20000 --additional-suffix=.py - big");
    let build = Reply::new().bash(&write).done("Add the values");
    let evidence = json!([{ "file": work::file(1), "line": 1, "quote": "file 1" }]);
    let answer = move |request: &Request| {
        let report = |fields| Reply::new().team("report", fields);
        let rules = |verdict| {
            let claim = json!({ "claim": "It holds", "verdict": verdict, "why": "Seen.", "evidence": evidence });
            report(json!({ "summary": "Judged.", "claims": [claim] }))
        };
        Some(match request.agent().split(['-', ':']).next().unwrap_or_default() {
            "plan" => Reply::new().plan("One task.", json!([{ "id": "big", "brief": "Write." }])),
            "big" => build.clone(),
            "builder" => Reply::new().write("fix.txt", "Mended.\n").done("Mend it"),
            "lead" => report(json!({ "done": ["All."], "open": [], "next_step": "None." })),
            "review" | "correctness" | "security" | "tests" => Reply::new().approve(),
            "refute" | "judge" => rules("confirmed"),
            "dependency" => rules("accept"),
            "audit" => rules("verified"),
            "source" | "synthesis" | "research" => {
                let findings = json!([{ "text": "It is.", "evidence": evidence }]);
                report(
                    json!({ "question": "Is it?", "sources": [], "findings": findings, "verdict": "Yes." }),
                )
            }
            "draft" => {
                Reply::new().write("drafts/post/new.md", "---\ntitle: New\n---\n").done("Draft")
            }
            "tidy" => {
                let paths =
                    json!({ "from": "drafts/post/old.md", "to": "drafts/.archive-1/old.md" });
                Reply::new().team("move", paths).done("Archive")
            }
            _ => Reply::new().say("It is so."),
        })
    };
    Ok(Model::start_unrecorded(Scenario::new().with(answer))?)
}

//! OpenTelemetry spans for a run, its jobs, their replies and their calls, with the GenAI attributes.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use opentelemetry::trace::{Span, SpanKind, Status, TraceContextExt, Tracer as _, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
use rota_core::board::Board;
use rota_core::event::{Event, Kind};
use rota_core::job::Activity;
use rota_core::{JobId, Millis, TaskId};
use serde_json::json;

use crate::out;

pub struct Tracer {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    has_content: bool,
    run: Option<Context>,
    jobs: HashMap<JobId, OpenJob>,
}

struct OpenJob {
    task: TaskId,
    context: Context,
    last_seen_at: Millis,
}

impl Tracer {
    /// `None` unless an OTLP endpoint is set.
    pub fn from_env() -> Option<Self> {
        let variable = |name: &str| {
            std::env::var(name)
                .ok()
                .map(|value| value.trim().to_lowercase())
                .filter(|value| !value.is_empty())
        };
        let otlp = |name: &str| {
            variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
                .or(variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
        };
        let exporters = variable("OTEL_TRACES_EXPORTER");
        let is_wanted =
            exporters.map_or(otlp("ENDPOINT").is_some(), |names| names.contains("otlp"));
        if !is_wanted || variable("OTEL_SDK_DISABLED").as_deref() == Some("true") {
            return None;
        }
        let protocol = match otlp("PROTOCOL").as_deref() {
            None | Some("http/protobuf") => Protocol::HttpBinary,
            Some("http/json") => Protocol::HttpJson,
            Some(other) => {
                out::warning(&format!(
                    "no traces are sent: Rota speaks OTLP as http/protobuf or http/json, not {other}"
                ));
                return None;
            }
        };
        let exporter = SpanExporter::builder().with_http().with_protocol(protocol).build();
        let exporter = exporter
            .inspect_err(|error| out::warning(&format!("no traces are sent: {error}")))
            .ok()?;
        let resource = match variable("OTEL_SERVICE_NAME") {
            Some(_) => Resource::builder(),
            None => Resource::builder().with_service_name("rota"),
        };
        let provider = SdkTracerProvider::builder()
            .with_resource(resource.build())
            .with_batch_exporter(exporter)
            .build();
        let content = variable("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT");
        let has_content =
            matches!(content.as_deref(), Some("true" | "span_only" | "span_and_event"));
        Some(Self {
            tracer: provider.tracer("rota"),
            provider,
            has_content,
            run: None,
            jobs: HashMap::new(),
        })
    }

    pub fn record(&mut self, board: &Board, events: &[Event]) {
        for event in events {
            let run = self.run.get_or_insert_with(|| {
                let attributes = vec![KeyValue::new("rota.run", board.run().id.to_string())];
                let root = Context::new();
                let span =
                    start(&self.tracer, &root, "invoke_workflow", "rota", event.at, attributes);
                root.with_span(span)
            });
            let Some((id, task)) = event.job.zip(event.task.clone()) else { continue };
            if let Kind::Started { role, source, model, .. } = &event.kind {
                let mut attributes = vec![
                    KeyValue::new("gen_ai.agent.name", role.clone()),
                    KeyValue::new("gen_ai.conversation.id", format!("{}/{task}", board.run().id)),
                    KeyValue::new("rota.task", task.to_string()),
                    KeyValue::new("rota.role.source", source.clone()),
                ];
                if let Some(model) = model {
                    attributes.push(KeyValue::new("gen_ai.request.model", model.clone()));
                }
                let span = start(&self.tracer, run, "invoke_agent", role, event.at, attributes);
                let context = run.with_span(span);
                self.jobs.insert(id, OpenJob { task, context, last_seen_at: event.at });
            } else {
                self.record_in_job(id, event);
            }
        }
        let is_over = |id: &JobId, job: &mut OpenJob| {
            board.task(&job.task).is_none_or(|task| task.job() != Some(*id))
        };
        for (_, job) in self.jobs.extract_if(is_over) {
            job.context.span().end_with_timestamp(time(job.last_seen_at));
        }
    }

    fn record_in_job(&mut self, id: JobId, event: &Event) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let since = std::mem::replace(&mut job.last_seen_at, event.at);
        let mut span = match &event.kind {
            Kind::Usage { model, tokens, cost_usd, is_priced, .. } => {
                let counts = [
                    ("input_tokens", tokens.prompt()),
                    ("output_tokens", tokens.output),
                    ("cache_read.input_tokens", tokens.cache_read),
                    ("cache_creation.input_tokens", tokens.cache_write + tokens.cache_write_1h),
                ];
                let provider = if model.contains("claude") { "anthropic" } else { "unknown" };
                let mut attributes = vec![
                    KeyValue::new("gen_ai.request.model", model.clone()),
                    KeyValue::new("gen_ai.response.model", model.clone()),
                    KeyValue::new("gen_ai.provider.name", provider),
                ];
                for (name, count) in counts {
                    let key = format!("gen_ai.usage.{name}");
                    attributes.push(KeyValue::new(key, count.cast_signed()));
                }
                if *is_priced {
                    attributes.push(KeyValue::new("rota.cost_usd", *cost_usd));
                }
                start(&self.tracer, &job.context, "chat", model, since, attributes)
            }
            Kind::Activity(
                activity @ (Activity::Called { tool, input }
                | Activity::Refused { tool, input, .. }),
            ) => {
                let mut attributes = vec![KeyValue::new("gen_ai.tool.name", tool.clone())];
                if self.has_content {
                    attributes.push(KeyValue::new("gen_ai.tool.call.arguments", input.clone()));
                }
                let mut span =
                    start(&self.tracer, &job.context, "execute_tool", tool, event.at, attributes);
                if matches!(activity, Activity::Refused { .. }) {
                    span.set_attribute(KeyValue::new("error.type", "refused"));
                    span.set_status(Status::error("refused"));
                }
                span
            }
            Kind::Activity(activity @ (Activity::Told { text } | Activity::Said { text }))
                if self.has_content =>
            {
                let (side, role) = if matches!(activity, Activity::Told { .. }) {
                    ("input", "user")
                } else {
                    ("output", "assistant")
                };
                let messages =
                    json!([{ "role": role, "parts": [{ "type": "text", "content": text }] }]);
                let attributes =
                    vec![KeyValue::new(format!("gen_ai.{side}.messages"), messages.to_string())];
                return job.context.span().add_event_with_timestamp(
                    "gen_ai.client.inference.operation.details",
                    time(event.at),
                    attributes,
                );
            }
            _ => return,
        };
        span.end_with_timestamp(time(event.at));
    }
}

fn start(
    tracer: &SdkTracer,
    parent: &Context,
    operation: &'static str,
    subject: &str,
    at: Millis,
    mut attributes: Vec<KeyValue>,
) -> opentelemetry_sdk::trace::Span {
    attributes.push(KeyValue::new("gen_ai.operation.name", operation));
    let kind = if operation == "chat" { SpanKind::Client } else { SpanKind::Internal };
    let builder = tracer.span_builder(format!("{operation} {subject}")).with_kind(kind);
    builder.with_start_time(time(at)).with_attributes(attributes).start_with_context(tracer, parent)
}

fn time(at: Millis) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(at.unsigned_abs())
}

impl Drop for Tracer {
    fn drop(&mut self) {
        for context in self.jobs.values().map(|job| &job.context).chain(&self.run) {
            context.span().end();
        }
        if let Err(error) = self.provider.force_flush() {
            out::warning(&format!("some traces were not sent: {error}"));
        }
    }
}

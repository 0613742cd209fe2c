//! Carries Rota's jobs to other machines over NATS JetStream.

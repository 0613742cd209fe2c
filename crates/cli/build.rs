//! Links the binary at a fixed address on Linux.
//!
//! Each agent's sandbox runs the binary twice more, as its keeper and its server. At a random address,
//! each of those would rewrite over 3 MB of pointers as it starts, and keep its own copy of them.

fn main() {
    let target = |name: &str| std::env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default();
    if target("OS") == "linux"
        && target("ENV") == "gnu"
        && !target("FEATURE").contains("crt-static")
    {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    println!("cargo::rerun-if-changed=build.rs");
}

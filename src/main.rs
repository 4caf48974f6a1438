use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    // By default freed memory is kept for seconds, which under load doubles what the heap takes.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 50);
    belfry::cli::run().await
}

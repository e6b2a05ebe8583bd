//! Accepting connections, dropping those that stall, and letting the rest finish at the end.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::{Notify, Semaphore};
use tokio_io_timeout::TimeoutStream;

use super::limits;

/// A failure to accept is mostly a shortage of file descriptors, which takes a moment to pass.
const PAUSE: Duration = Duration::from_millis(50);

pub async fn serve(listener: TcpListener, routes: Router, stop: &Notify) {
    let open = GracefulShutdown::new();
    let places = Arc::new(Semaphore::new(limits::CONNECTIONS));
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = stop.notified() => break,
        };
        let Ok((stream, _)) = accepted else {
            tokio::time::sleep(PAUSE).await;
            continue;
        };
        let Ok(place) = places.clone().try_acquire_owned() else { continue };
        // Without this, each chunk of a stream would wait for the last one's receipt.
        let _ = stream.set_nodelay(true);
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(limits::PATIENCE));
        let mut settings = http1::Builder::new();
        settings.timer(TokioTimer::new()).header_read_timeout(limits::PATIENCE);
        let connection = open
            .watch(settings.serve_connection(TokioIo::new(Box::pin(stream)), TowerToHyperService::new(routes.clone())));
        tokio::spawn(async move {
            // A client that breaks off has nobody to be told.
            let _ = connection.await;
            drop(place);
        });
    }
    drop(listener);
    open.shutdown().await;
}

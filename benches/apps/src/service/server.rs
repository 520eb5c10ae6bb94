//! The server: it keeps each cart as parsed JSON, from its `PUT` to its `DELETE`.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

type Carts = Mutex<HashMap<String, Arc<Value>>>;

/// Serves on the loopback interface until it is dropped.
pub struct Server {
    pub port: u16,
    _runtime: Runtime,
}

impl Server {
    pub fn start() -> Server {
        let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let port = listener.local_addr().unwrap().port();
        runtime.spawn(accept(listener));
        Server { port, _runtime: runtime }
    }
}

async fn accept(listener: TcpListener) {
    let carts = Arc::new(Carts::default());
    loop {
        let (stream, _) = listener.accept().await.unwrap();
        stream.set_nodelay(true).unwrap();
        let carts = carts.clone();
        let service = service_fn(move |request| answer(request, carts.clone()));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn answer(
    request: Request<Incoming>,
    carts: Arc<Carts>,
) -> hyper::Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let (path, body) = (head.uri.path(), body.collect().await?.to_bytes());
    let text = match head.method {
        Method::PUT => serde_json::from_slice(&body).ok().map(|cart| {
            let text = total(&cart);
            carts.lock().unwrap().insert(path.to_owned(), Arc::new(cart));
            text
        }),
        Method::DELETE => {
            let cart = carts.lock().unwrap().remove(path);
            cart.map(|cart| total(&cart))
        }
        _ => {
            let cart = carts.lock().unwrap().get(path).cloned();
            cart.map(|cart| cart.to_string())
        }
    };
    let status = if text.is_some() { StatusCode::OK } else { StatusCode::BAD_REQUEST };
    let response = Response::builder().status(status).header("content-type", "application/json");
    Ok(response.body(text.unwrap_or_default().into()).unwrap())
}

fn total(cart: &Value) -> String {
    let items = cart["items"].as_array().into_iter().flatten();
    items.filter_map(|item| item["cents"].as_u64()).sum::<u64>().to_string()
}

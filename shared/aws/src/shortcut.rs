//! The first attempt at ingress's two calls, without the SDK's orchestration, which is a third of its CPU.
//!
//! The SDK's own serializer and signer make the request. Anything but a success is handed to the SDK as the
//! result of its first attempt, so it alone reads errors, waits and tries again.

use std::ops::Deref;
use std::sync::LazyLock;
use std::time::SystemTime;

use aws_sdk_sqs::config::retry::{RetryPartition, TokenBucket};
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_json::protocol::aws_json_rpc::AwsJsonRpcProtocol;
use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::identity::Identity;
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_schema::Schema;
use aws_smithy_schema::protocol::ClientProtocolInner;
use aws_smithy_schema::serde::SerializableStruct;
use aws_smithy_types::config_bag::ConfigBag;
use bytes::Bytes;
use http::{Request, StatusCode};
use tokio::time::timeout;

use crate::connector::{ATTEMPT_TIME, Connector, answered_with};

/// What a request needs that is the same for every call of one operation.
#[derive(Debug)]
pub(crate) struct Operation {
    pub service: &'static str,
    pub input: &'static Schema<'static>,
    pub headers: &'static [(&'static str, &'static str)],
}

/// One operation, at one endpoint.
#[derive(Debug)]
pub(crate) struct Shortcut {
    pub operation: Operation,
    pub url: String,
    pub region: String,
    pub identity: Identity,
    pub connector: Connector,
}

impl Shortcut {
    /// For its client. The SDK's quota of retries is refilled only by the successes that it sees, so it
    /// would run out for good.
    pub fn retries(&self) -> RetryPartition {
        RetryPartition::custom(self.operation.service).token_bucket(TokenBucket::unlimited()).build()
    }

    fn request(&self, input: &dyn SerializableStruct) -> Result<Request<Bytes>, BoxError> {
        let Operation { service, input: schema, headers } = self.operation;
        let plain =
            AwsJsonRpcProtocol::aws_json_1_0().serialize_request(input, schema, "/", &ConfigBag::base())?;
        let body = Bytes::copy_from_slice(plain.body().bytes().unwrap_or_default());
        let headers = || plain.headers().iter().chain(headers.iter().copied());
        let signer = (SigningParams::builder().identity(&self.identity).region(&self.region).name(service))
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()?;
        let signable = SignableRequest::new("POST", &self.url, headers(), SignableBody::Bytes(&body))?;
        let (signature, _) = sign(signable, &signer.into())?.into_parts();
        let request =
            headers().fold(Request::post(&self.url), |request, (name, value)| request.header(name, value));
        let mut request = request.body(body)?;
        signature.apply_to_request_http1x(&mut request);
        Ok(request)
    }
}

/// An SDK client, and the shortcut of one of its operations if it has one.
#[derive(Debug)]
pub(crate) struct Sdk<C> {
    /// Made at once, unless a shortcut may spare it for good.
    client: LazyLock<C, Box<dyn FnOnce() -> C + Send>>,
    shortcut: Option<Shortcut>,
}

impl<C> Deref for Sdk<C> {
    type Target = C;

    fn deref(&self) -> &C {
        &self.client
    }
}

impl<C> Sdk<C> {
    pub fn new(shortcut: Option<Shortcut>, make: impl FnOnce() -> C + Send + 'static) -> Self {
        let sdk = Self { client: LazyLock::new(Box::new(make)), shortcut };
        if sdk.shortcut.is_none() {
            LazyLock::force(&sdk.client);
        }
        sdk
    }

    /// Makes a call of the shortcut's operation, whose output is not needed. `by_sdk` is the same call.
    pub async fn call<'a, I: SerializableStruct, T, E, F: Future<Output = Result<T, E>>>(
        &'a self,
        input: impl FnOnce() -> Option<I>,
        by_sdk: impl FnOnce(&'a C) -> F,
    ) -> Result<(), E> {
        let by_sdk = || Box::pin(by_sdk(&self.client));
        let request = self.shortcut.as_ref().and_then(|it| Some((it, it.request(&input()?).ok()?)));
        let Some((shortcut, request)) = request else { return by_sdk().await.map(drop) };
        let sent = timeout(ATTEMPT_TIME, shortcut.connector.send(request)).await;
        match sent.unwrap_or_else(|late| Err(ConnectorError::timeout(late.into()))) {
            Ok(response) if response.status() == StatusCode::OK => Ok(()),
            first => answered_with(first, by_sdk()).await.map(drop),
        }
    }
}

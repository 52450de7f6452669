//! SDK errors as [`Fault`]s.

use std::error::Error;
use std::sync::Arc;

use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use whasp_inbox_core::backend::Fault;

/// Names the call and the error's code. AWS's message can quote a value, such as a chat, so it
/// stays in the source, which is never logged.
pub(crate) fn failed<E>(call: &'static str) -> impl Fn(SdkError<E, HttpResponse>) -> Fault
where
    E: Error + ProvideErrorMetadata + Send + Sync + 'static,
{
    move |error| {
        let class = match &error {
            SdkError::TimeoutError(_) => "timed out",
            SdkError::DispatchFailure(failure) if failure.is_timeout() => "timed out",
            SdkError::DispatchFailure(_) => "no connection or no credentials",
            _ => error.code().unwrap_or("an answer that the SDK could not read"),
        };
        Fault::Unavailable { what: format!("{call} failed: {class}"), source: Some(Arc::new(error)) }
    }
}

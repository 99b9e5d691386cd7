//! Derives the OpenAPI description from the routes.

use aide::OperationInput;
use aide::OperationOutput;
use aide::axum::ApiRouter;
use aide::generate::{GenContext, in_context, reset_context};
use aide::openapi::{OpenApi, Operation, ReferenceOr, SecurityScheme, StatusCode};
use aide::transform::TransformOperation;
use axum::{Json, Router};
use schemars::generate::SchemaSettings;

use super::error::Error;

const ABOUT: &str = "Any node answers for the whole cluster. Times are milliseconds since the Unix epoch and rates are for \
    one second, unless noted. A method that a route lacks gets 405 with an Error.";

const ERRORS: [(u16, &str, &str); 8] = [
    (400, "Invalid", "The request is not valid."),
    (401, "Unauthorized", "The token is missing or wrong."),
    (
        403,
        "Forbidden",
        "The token may not do this, or the request comes from another web origin.",
    ),
    (404, "NotFound", "There is no such thing."),
    (
        409,
        "SwitchedOff",
        "The config or a node's release rules it out.",
    ),
    (413, "TooLarge", "The body has more than 64 KiB."),
    (503, "Unavailable", "Kafka or the node cannot answer now."),
    (504, "Timeout", "The request took more than 60 seconds."),
];

fn settings() -> SchemaSettings {
    SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "#/components/schemas/".into())
}

/// Describes what a request may hold. Unlike in an answer, a field with a default may be left out.
pub fn input<T: OperationInput>(context: &mut GenContext, operation: &mut Operation) {
    let for_answers = std::mem::replace(
        &mut context.schema,
        settings().for_deserialize().into_generator(),
    );
    T::operation_input(context, operation);
    let definitions = std::mem::replace(&mut context.schema, for_answers).take_definitions(true);
    context.schema.definitions_mut().extend(definitions);
}

/// Gives an operation its id, its summary and its errors.
pub fn named(
    id: &'static str,
    summary: &'static str,
) -> impl FnOnce(TransformOperation<'_>) -> TransformOperation<'_> {
    move |mut transform| {
        let operation = transform.inner_mut();
        let takes_body = operation.request_body.is_some();
        let takes_input = takes_body || !operation.parameters.is_empty();
        let can_happen = |status| match status {
            400 | 404 => takes_input,
            413 => takes_body,
            _ => true,
        };
        let responses = &mut operation.responses.get_or_insert_default().responses;
        for (status, name, _) in ERRORS
            .into_iter()
            .filter(|&(status, ..)| can_happen(status))
        {
            let reference = ReferenceOr::ref_(&format!("#/components/responses/{name}"));
            responses.insert(StatusCode::Code(status), reference);
        }
        transform.id(id).summary(summary)
    }
}

pub fn derive<S: Clone + Send + Sync + 'static>(
    endpoints: fn() -> ApiRouter<S>,
) -> (Router<S>, OpenApi) {
    reset_context();
    let error = in_context(|context| {
        context.schema = settings().for_serialize().into_generator();
        Json::<Error>::operation_response(context, &mut Operation::default()).unwrap_or_default()
    });
    let token = SecurityScheme::Http {
        scheme: "bearer".into(),
        bearer_format: None,
        description: Some(
            "`admin.token`, or `admin.read_token` to read. Without them, none is needed.".into(),
        ),
        extensions: Default::default(),
    };
    let mut api = OpenApi::default();
    let routes = endpoints().finish_api_with(&mut api, |api| {
        let api = api.title("wasmill").version("1").description(ABOUT);
        api.security_scheme("token", token)
            .security_requirement("token")
            .strip_null_from_query_params()
    });
    api.security.push(Default::default());
    let responses = &mut api.components.get_or_insert_default().responses;
    for (_, name, description) in ERRORS {
        let mut response = error.clone();
        response.description = description.into();
        responses.insert(name.into(), ReferenceOr::Item(response));
    }
    reset_context();
    (routes, api)
}

//! What loading schemas on demand saves.

use assistant::Assistant;
use serde_json::json;
use throughline::nodes::{Message, Model, ProviderModel, Reply, Request, Tool, ToolCall};

use crate::app::*;
use crate::provider::*;

const QUESTION: &str = "What's on my calendar tomorrow?";

async fn bytes_sent(provider: &Provider) -> usize {
    provider.requests().await.iter().map(|request| request.body.len()).sum()
}

/// The real tools and, to make 200, copies of them for other accounts, so that every schema has a real size.
fn two_hundred(real: &[Tool]) -> Vec<Tool> {
    let copies = (1..).flat_map(|account| {
        real.iter().map(move |tool| {
            let copy = tool.clone().with_name(format!("{}_{account}", tool.name()));
            copy.with_category(format!("account{account}"))
        })
    });
    real.iter().cloned().chain(copies).take(200).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn with_200_tools_the_calendar_flow_sends_under_an_eighth_of_the_bytes() {
    let mut app = App::on_sqlite().with_demo();
    let store = app.store().await;
    let tools = two_hundred(&store.tools());

    let provider = Provider::serve(&mut app).await;
    provider.will(calendar_tomorrow());
    let model = ProviderModel::at(&provider.url(), "test").unwrap();
    let turn = Assistant::new(&store, model.clone(), tools.clone(), "t").unwrap().turn(QUESTION, None).await.unwrap();
    assert_eq!(turn.usage.model_calls, 5);
    assert_has(&provider.last().await, "Meeting with John");
    let on_demand = bytes_sent(&provider).await;

    // The least that an agent with every schema up front can send: two requests, and no system prompt.
    provider.will([text("first"), text("second")]);
    let mut request = Request::new("", [Message::user(QUESTION)]).with_tools(tools.iter().map(|it| it.spec().clone()));
    model.complete(&request).await.unwrap();
    let call = ToolCall::new("list_events", json!({ "when": "tomorrow" }));
    let events = tools.iter().find(|tool| tool.name() == call.name).unwrap().call_unrecorded("", &call.args).await;
    request.messages.extend([Message::from(Reply::calls([call.clone()])), call.answer(events.unwrap())]);
    model.complete(&request).await.unwrap();
    let up_front = bytes_sent(&provider).await - on_demand;

    println!("on demand: {on_demand} bytes; up front: {up_front} bytes; 1/{:.1}", up_front as f64 / on_demand as f64);
    assert!(on_demand * 8 <= up_front, "{on_demand} of {up_front}");
}

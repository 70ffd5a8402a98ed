//! Streaming, typed replies, prompts, prices, fallbacks, middleware and spans.

use std::sync::Mutex;

use async_trait::async_trait;
use serde_json::json;
use throughline::Cost;
use throughline::prelude::*;
use throughline_nodes::*;

use crate::shelf::{Shelf, react};

/// Streams five of its ten tokens, and then fails or hangs.
pub(crate) struct BreaksOff {
    pub(crate) hangs: bool,
}

#[async_trait]
impl Model for BreaksOff {
    async fn complete(&self, request: &Request) -> Result<Response> {
        for token in 1..=5 {
            request.tokens.send(&format!("{token} ")).await;
        }
        if self.hangs { std::future::pending().await } else { Err("overloaded".into()) }
    }
}

fn talking(model: impl Model) -> Thread<Chat> {
    react(&Agent::new(model, Toolbox::default()))
}

/// The tokens of a turn, with `|` for a retraction.
async fn streamed(thread: &Thread<Chat>) -> String {
    let (mut events, mut text) = (thread.invoke(Chat::say("go")).stream(), String::new());
    while let Some(event) = events.next().await {
        match event.unwrap().kind {
            EventKind::Token(token) => text += &token,
            EventKind::TokensRetracted => text += "|",
            _ => {}
        }
    }
    text
}

#[tokio::test]
async fn what_had_streamed_before_a_cancel_can_be_read_back_as_partial() {
    for drops in [false, true] {
        let thread = talking(BreaksOff { hangs: true });
        let mut events = thread.invoke(Chat::say("go")).stream();
        while !matches!(events.next().await.unwrap().unwrap().kind, EventKind::Token(token) if token == "5 ") {}
        if drops {
            drop(events)
        } else {
            assert!(thread.cancel().await.unwrap())
        }
        while thread.status().await.unwrap() != Status::Cancelled {
            tokio::task::yield_now().await;
        }

        let state = thread.state().await.unwrap();
        assert_eq!(Vec::from_iter(state.partial.iter().map(|it| (&*it.node, &*it.text))), [("model", "1 2 3 4 5 ")]);
        assert_eq!(state.values.messages, [Message::user("go")]);
    }
}

#[tokio::test]
async fn a_fallback_takes_back_the_tokens_and_is_charged_under_its_own_name() {
    let answer = Response::from(Reply::text("six seven")).with_tokens(2_000, 100);
    let second = ScriptedModel::new([answer]).priced(Price::per_million(3.0, 15.0));
    let thread = talking(BreaksOff { hangs: false }.or_else(second));
    assert_eq!(streamed(&thread).await, "1 2 3 4 5 |six seven");
    let state = thread.state().await.unwrap();
    assert_eq!((state.usage.by_model()["scripted"].cost, state.partial.len()), (Cost::dollars(0.0075), 0));

    let error = thread.invoke(Chat::say("again")).await.unwrap_err().to_string();
    assert!(error.contains("`custom` failed: overloaded; then `scripted`"), "{error}");
}

#[tokio::test]
async fn a_dollar_budget_needs_a_real_price_for_every_model() {
    let priced = |dollars| BreaksOff { hangs: false }.priced(Price::per_million(dollars, 1.0));
    let models: [Arc<dyn Model>; 3] =
        [Arc::new(priced(f64::NAN)), Arc::new(priced(-1.0)), Arc::new(priced(1.0).or_else(BreaksOff { hangs: true }))];
    for model in models {
        let thread = react(&Agent::new(model, Toolbox::default()).budget(Budget::new().dollars(1.0)));
        assert!(thread.invoke(Chat::say("go")).await.unwrap_err().to_string().contains("needs a price"));
    }
}

#[tokio::test]
async fn a_wrapped_model_can_be_cloned() {
    let priced = BreaksOff { hangs: false }.priced(Price::per_million(1.0, 1.0));
    let joined = priced.clone().or_else(ScriptedModel::new([Reply::text("one"), Reply::text("two")]));
    let wrapped = joined.clone().around(async |request, next| next.complete(&request).await);
    let request = Request::ask("", "go");
    assert_eq!(wrapped.clone().complete(&request).await.unwrap().reply.content(), "one");
    assert_eq!(joined.complete(&request).await.unwrap().reply.content(), "two");
    assert!(priced.has_price() && wrapped.has_price());
}

#[tokio::test]
async fn middleware_that_quiets_a_request_decides_what_is_streamed() {
    let model = ScriptedModel::new([Reply::text("the code is 1234")]).around(async |request, next| {
        let mut response = next.complete(&request.quiet()).await?;
        response.reply = Reply::text(response.text()?.replace("1234", "hidden"));
        Ok(response)
    });
    assert_eq!(streamed(&talking(model)).await, "the code is hidden");
}

#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize, JsonSchema)]
struct Rating {
    #[schemars(range(min = 1, max = 5))]
    stars: u8,
}

fn rater(model: &ScriptedModel, repairs: usize) -> Thread<Chat> {
    let model = model.clone();
    let node = async move |_: Arc<Chat>, ctx: Ctx| {
        let odd = |it: &Rating| if it.stars % 2 == 1 { Ok(()) } else { Err("make it odd".into()) };
        let rating =
            call_typed(&ctx, "rate", &model, Request::ask("Rate it.", "tea")).check(odd).repairs(repairs).await?;
        Ok(Chat::update().push_messages(Message::assistant(rating.stars.to_string())))
    };
    let graph = StateGraph::<Chat>::new("rate").add_node("rate", node).add_edge(START, "rate").compile().unwrap();
    graph.with_checkpointer(Memory::new()).thread("t")
}

#[tokio::test]
async fn a_typed_reply_is_sent_back_with_its_fault_until_it_fits_or_the_repairs_run_out() {
    let faults = [
        (Reply::text("Five stars!").into(), "no JSON object"),
        (Reply::text("{\"stars\": ").into(), "not valid JSON"),
        (Reply::json(json!({ "stars": 9 })).into(), "at `#/stars`, value is greater than the maximum of 5"),
        (Reply::json(json!({ "stars": 3, "mood": 1 })).into(), "unknown field `mood`"),
        (Reply::json(json!({ "stars": 4 })).into(), "make it odd"),
        (Response::from(Reply::json(json!({ "stars": 3 }))).with_finish(Finish::Length), "cut off"),
    ];
    let script = || ScriptedModel::new(faults.iter().map(|(reply, _)| reply.clone()));
    let model = script().then(Reply::text("Here:\n```json\n{\"stars\": 5}\n```"));
    assert_eq!(rater(&model, 6).invoke(Chat::default()).await.unwrap().state().reply().unwrap(), "5");
    for ((_, expected), request) in faults.iter().zip(&model.requests()[1..]) {
        assert!(json!(request.messages.last()).to_string().contains(expected), "{:?}", request.messages.last());
        assert_eq!(request.schema.as_ref().unwrap()["required"], json!(["stars"]));
    }

    let model = script().then(Reply::json(json!({ "stars": 1 })));
    let thread = rater(&model, 5);
    assert_eq!(thread.invoke(Chat::default()).await.unwrap_err().find::<InvalidOutput>().unwrap().attempts, 6);
    assert_eq!((thread.retry().await.unwrap().state().reply().unwrap().as_str(), model.requests().len()), ("1", 7));
}

#[tokio::test]
async fn an_agents_typed_answer_costs_a_further_call_only_if_it_needs_repair() {
    for first in [json!({ "stars": 2 }), json!("two")] {
        let model = ScriptedModel::new([Reply::call("list_notes", json!({})), Reply::json(first.clone())]);
        let model = model.then(Reply::json(json!({ "stars": 2 })));
        let agent = Shelf::of(&["a fine tea"]).agent(&model);
        let node = async move |_: Arc<Chat>, ctx: Ctx| {
            assert_eq!(agent.run_typed::<Rating>(&ctx, "rate", "Rate the notes").await?, Rating { stars: 2 });
            Ok(())
        };
        let graph = StateGraph::<Chat>::new("rate").add_node("rate", node).add_edge(START, "rate").compile().unwrap();
        graph.with_checkpointer(Memory::new()).thread("t").invoke(Chat::default()).await.unwrap();
        assert_eq!(model.remaining(), usize::from(first.is_object()));
        assert!(
            json!(model.requests().last()).to_string().contains("a fine tea"),
            "a repair sees what the tools found"
        );
    }
}

#[test]
fn a_prompt_keeps_values_as_text_and_names_the_line_of_a_mistake() {
    let prompt = Prompt::new("{% if tone %}Be {{ tone }}. {% endif %}\nAbout {{ topic }}").unwrap();
    assert_eq!(prompt.render(json!({ "topic": "<{{ 7 * 7 }}> & co" })).unwrap(), "\nAbout <{{ 7 * 7 }}> & co");
    assert!(prompt.render(json!({ "topik": "tea" })).unwrap_err().to_string().ends_with("About {{ topic }}"));
    assert!(Prompt::new("{{ open").is_err());
}

#[test]
fn a_prompt_reads_only_the_fields_that_it_names() {
    #[derive(serde::Serialize)]
    struct Post {
        #[serde(rename = "about")]
        topic: Inner,
        #[serde(serialize_with = "refuse")]
        sources: (),
    }
    #[derive(serde::Serialize)]
    struct Inner {
        unnamed: u8,
    }
    fn refuse<S: serde::Serializer>(_: &(), _: S) -> Result<S::Ok, S::Error> {
        panic!("a field that the prompt does not name was read")
    }
    let post = Arc::new(Post { topic: Inner { unnamed: 2 }, sources: () });
    assert_eq!(Prompt::new("{{ about | tojson }}").unwrap().render(post).unwrap().replace(' ', ""), r#"{"unnamed":2}"#);
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// The switch is read once, and a subscriber is best set once, so each case is a process of its own.
#[tokio::test]
async fn spans_follow_the_conventions_and_hold_content_only_when_asked() {
    const SWITCH: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";
    const CHILD: &str = "THROUGHLINE_TEST_SPANS";
    if std::env::var_os(CHILD).is_none() {
        for switch in ["", "true"] {
            let mut child = std::process::Command::new(std::env::current_exe().unwrap());
            let output = child.arg("models::spans_follow").env(CHILD, "1").env(SWITCH, switch).output().unwrap();
            assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
        }
        return;
    }
    let (log, closes) = (Log::default(), tracing_subscriber::fmt::format::FmtSpan::CLOSE);
    let writer = log.clone();
    tracing_subscriber::fmt().with_ansi(false).with_span_events(closes).with_writer(move || writer.clone()).init();
    let inner = ScriptedModel::new([Reply::call("list_notes", json!({})), Reply::text("secret reply")]);
    let helper = Shelf::of(&["secret note"]).agent(&inner).as_tool("helper", "Helps.");
    let asks =
        Response::from(Reply::call("helper", json!({ "task": "secret task" })).by("gemini::flash")).with_tokens(11, 7);
    let agent = Agent::new(ScriptedModel::new([asks]), Toolbox::new([helper]).unwrap()).instructions("secret role");
    react(&agent).invoke(Chat::say("secret request")).await.unwrap_err();

    let log = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    for expected in [
        "otel.name=\"chat scripted\" otel.kind=\"client\" gen_ai.operation.name=\"chat\"",
        "gen_ai.conversation.id=\"t\"",
        "gen_ai.usage.input_tokens=11 gen_ai.usage.output_tokens=7",
        "gen_ai.response.model=\"flash\"",
        "otel.name=\"execute_tool list_notes\"",
        "otel.name=\"invoke_agent helper\"",
        "error.type=\"_OTHER\"",
    ] {
        assert!(log.contains(expected), "expected {expected} in {log}");
    }
    let shown = ["role", "request", "task", "note", "reply"].map(|what| log.contains(&format!("secret {what}")));
    assert_eq!(shown, [std::env::var(SWITCH).unwrap() == "true"; 5]);
}

#[tokio::test]
async fn a_list_is_read_with_its_wrapper_or_without() {
    for reply in [json!({ "value": [{ "a": 1 }] }), json!([{ "a": 1 }])] {
        let model = ScriptedModel::new([Reply::json(reply)]);
        let list = async move |_: Arc<Chat>, ctx: Ctx| {
            let list: Vec<serde_json::Value> = call_typed(&ctx, "list", &model, Request::ask("", "Go")).await?;
            Ok(Chat::say(json!(list).to_string()))
        };
        let graph = StateGraph::<Chat>::new("list").add_node("list", list).add_edge(START, "list").compile().unwrap();
        assert_eq!(graph.invoke(Chat::update()).await.unwrap().messages, [Message::user(r#"[{"a":1}]"#)]);
    }
}

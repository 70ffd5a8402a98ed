//! Recording model calls, and replaying them.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tempfile::TempDir;
use throughline::prelude::*;
use throughline_nodes::eval::{Recorder, Recording};
use throughline_nodes::*;

fn file() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("calls.jsonl");
    (folder, path)
}

fn echo() -> ScriptedModel {
    ScriptedModel::from_fn(|request| Reply::text(request.last_user_text()))
}

async fn ask(model: &impl Model, system: &str, text: &str) -> String {
    model.complete(&Request::ask(system, text)).await.map_or_else(|error| error.to_string(), |it| it.reply.content())
}

/// Numbers its replies, and gives the first ones last.
fn fickle() -> impl Model {
    let calls = Arc::new(AtomicU64::new(0));
    echo().around(move |_, _| async move {
        let call = calls.fetch_add(1, Ordering::SeqCst);
        tokio::time::sleep(Duration::from_millis(20_u64.saturating_sub(call))).await;
        Ok(Reply::text(call.to_string()).into())
    })
}

#[tokio::test]
async fn a_replay_streams_and_spends_as_the_real_run_did() {
    async fn run(model: impl Model) -> (Chat, String, throughline::Spending) {
        let tool = Tool::new("look", Effect::Read, async |_: crate::shelf::Nothing| Ok(0.1));
        let graph = Agent::new(model, Toolbox::new([tool]).unwrap()).react::<Chat>("looker").compile().unwrap();
        let thread = graph.with_checkpointer(Memory::new()).thread("t");
        let (mut events, mut tokens) = (thread.invoke(Chat::say("Look.")).stream(), String::new());
        while let Some(event) = events.next().await {
            if let EventKind::Token(token) = event.unwrap().kind {
                tokens += &format!("{token}|");
            }
        }
        (thread.state().await.unwrap().values, tokens, thread.usage().await.unwrap())
    }
    let (_folder, path) = file();
    let replies = [Reply::call("look", json!({})), Reply::text("I see it.")];
    let model = ScriptedModel::new(replies.map(|reply| Response::from(reply).with_tokens(700, 30)));
    let real = run(Recorder::create(&path).unwrap().wrap(model.priced(Price::per_million(3.0, 15.0))).unwrap()).await;
    let replay = Recording::open(&path).unwrap().replay().unwrap();
    assert!(replay.has_price());
    let replayed = run(replay).await;
    assert_eq!((&replayed.0, &*replayed.1, &replayed.2.calls), (&real.0, "I |see |it.|", &real.2.calls));
    assert_eq!(replayed.2.by_model()["scripted"].cost.to_string(), "$0.0051");
}

#[tokio::test]
async fn the_id_of_a_message_is_no_part_of_a_request() {
    let request = |id| Request::new("", [Message::user("tea").with_id(id)]);
    let (_folder, path) = file();
    Recorder::create(&path).unwrap().wrap(echo()).unwrap().complete(&request("first")).await.unwrap();
    let replay = Recording::open(&path).unwrap().replay().unwrap();
    assert_eq!(replay.complete(&request("second")).await.unwrap().reply.content(), "tea");
}

#[tokio::test(start_paused = true)]
async fn equal_requests_get_their_own_replies_whichever_came_back_first() {
    async fn vote(model: &impl Model) -> Vec<String> {
        join_all((0..5).map(|_| ask(model, "", "Vote."))).await
    }
    let (_folder, path) = file();
    assert_eq!(vote(&Recorder::create(&path).unwrap().wrap(fickle()).unwrap()).await, ["0", "1", "2", "3", "4"]);
    let replay = Recording::open(&path).unwrap().replay().unwrap();
    assert_eq!(vote(&replay).await, ["0", "1", "2", "3", "4"]);
    assert_eq!(ask(&replay, "", "Vote.").await, "this request is made more often than it was recorded");
}

#[tokio::test(start_paused = true)]
async fn each_voter_of_each_thread_gets_its_own_reply_whichever_asks_first() {
    #[derive(State, Clone, Default, Serialize, Deserialize)]
    struct Poll {
        #[state(append)]
        votes: Vec<String>,
    }
    async fn poll(model: Arc<dyn Model>, thread: &'static str, delays: [u64; 3]) -> Vec<String> {
        let vote = async move |delay: u64, ctx: Ctx| {
            tokio::time::sleep(Duration::from_secs(delay)).await;
            let response = call_model(&ctx, "vote", &*model, Request::ask("", "Vote.")).await?;
            Ok(Poll::update().push_votes(response.text()?))
        };
        let graph = StateGraph::<Poll>::new("poll").add_worker("vote", vote).fan_out(START, "vote", move |_| delays);
        let thread = graph.compile().unwrap().with_checkpointer(Memory::new()).thread(thread);
        thread.invoke(Poll::update()).await.unwrap().done().unwrap().votes
    }
    let (_folder, path) = file();
    let real = Arc::new(Recorder::create(&path).unwrap().wrap(fickle()).unwrap());
    assert_eq!(poll(real.clone(), "a", [1, 2, 3]).await, ["0", "1", "2"]);
    assert_eq!(poll(real, "b", [2, 3, 1]).await, ["4", "5", "3"]);
    let replay = Arc::new(Recording::open(&path).unwrap().replay().unwrap());
    assert_eq!(poll(replay.clone(), "b", [3, 2, 1]).await, ["4", "5", "3"]);
    assert_eq!(poll(replay, "renamed", [3, 1, 2]).await, ["0", "1", "2"]);
}

#[tokio::test]
async fn an_unrecorded_request_is_told_where_it_differs_from_the_nearest() {
    let (_folder, path) = file();
    let model = Recorder::create(&path).unwrap().wrap(echo()).unwrap();
    for text in ["apples", "buy red pears", "zinc"] {
        ask(&model, "It is 09:30.", text).await;
    }
    let recording = Recording::open(&path).unwrap();
    let replay = recording.replay().unwrap();
    let error = ask(&replay, "It is 09:30.", "buy ripe\u{9b} pears").await;
    assert!(
        error.ends_with("`messages[0]/content` is \"buy ripe\u{fffd} pears\", and was \"buy red pears\""),
        "{error}"
    );
    let error = ask(&replay, "It is 11:45.", "zinc").await;
    assert!(error.contains("`system` is \"It is 11:45.\", and was \"It is 09:30.\". If that is the time"), "{error}");
    let longer = Request::new("It is 09:30.", [Message::user("zinc"), Message::user("more")]);
    assert!(replay.complete(&longer).await.unwrap_err().to_string().contains("it has `messages[1]/content`"));

    let timeless = recording.ignore(r"It is \d\d:\d\d").unwrap().replay().unwrap();
    assert_eq!(ask(&timeless, "It is 11:45.", "zinc").await, "zinc");
}

#[tokio::test]
async fn a_recording_that_was_cut_anywhere_keeps_its_whole_calls() {
    let (_folder, path) = file();
    let model = Recorder::create(&path).unwrap().wrap(echo()).unwrap();
    ask(&model, "", "first").await;
    let whole = std::fs::read(&path).unwrap().len();
    ask(&model, "", "naïve 🙂\u{1}").await;
    let bytes = std::fs::read(&path).unwrap();
    for cut in 0..bytes.len() {
        std::fs::write(&path, &bytes[..cut]).unwrap();
        let recording = Recording::open(&path).unwrap();
        if cut >= whole {
            assert_eq!(ask(&recording.replay().unwrap(), "", "first").await, "first");
        }
    }
    std::fs::write(&path, [&bytes[..whole - 9], &bytes[whole - 1..]].concat()).unwrap();
    assert!(Recording::open(&path).err().unwrap().to_string().contains("line 2: it is not part of a recording"));
}

#[tokio::test]
async fn errors_are_replayed_and_secrets_are_not_written() {
    let ((_folder, path), secret) = (file(), "pa\"ss-1234");
    let recorder = Recorder::create(&path).unwrap().hide(secret);
    let model = recorder.wrap(echo().then_fail(format!("{secret} is wrong"))).unwrap();
    ask(&model, "", secret).await;
    assert_eq!(ask(&model, "", secret).await, secret);
    assert!(!std::fs::read_to_string(&path).unwrap().contains("ss-1234"));

    let replay = Recording::open(&path).unwrap().ignore(r#"pa"ss-\d+"#).unwrap().replay().unwrap();
    assert_eq!([ask(&replay, "", secret).await, ask(&replay, "", secret).await], ["[hidden] is wrong", "[hidden]"]);
}

#[tokio::test]
async fn models_that_share_a_file_are_replayed_apart() {
    struct Other;
    #[async_trait::async_trait]
    impl Model for Other {
        async fn complete(&self, _: &Request) -> Result<Response> {
            Ok(Reply::text("other").into())
        }
    }
    let (_folder, path) = file();
    let recorder = Recorder::create(&path).unwrap();
    ask(&recorder.wrap(echo()).unwrap(), "", "hi").await;
    ask(&recorder.wrap(Other).unwrap(), "", "hi").await;
    let recording = Recording::open(&path).unwrap();
    assert!(recording.replay().err().unwrap().to_string().ends_with("the recording has [custom, scripted]"));
    let other = recording.replay_of("custom").unwrap();
    assert_eq!((&*ask(&other, "", "hi").await, other.has_price()), ("other", false));
}

use serde::Deserialize;
use serde_json::json;
use throughline_nodes::*;

use crate::shelf::*;

fn named(name: &str) -> Tool {
    Tool::new(name, Effect::Read, async |Nothing {}| Ok(()))
}

#[test]
fn a_schema_is_derived_whole_with_no_references() {
    #[derive(Deserialize, JsonSchema)]
    enum Size {
        Small,
        Large,
    }
    /// Order tea.
    #[derive(Deserialize, JsonSchema)]
    struct Order {
        size: Size,
    }
    let tool = Tool::new("order_tea", Effect::Write, async |order: Order| Ok(matches!(order.size, Size::Large)));

    assert_eq!((tool.action(), tool.spec().description.as_str()), ("order", "Order tea."));
    let size = json!({ "type": "string", "enum": ["Small", "Large"] });
    assert_eq!(
        tool.spec().parameters,
        json!({ "type": "object", "properties": { "size": size }, "required": ["size"] })
    );
}

#[test]
fn a_toolbox_refuses_what_a_provider_would() {
    let error = |tools: Vec<Tool>| Toolbox::new(tools).unwrap_err();
    assert_eq!(error(vec![named("a"), named("a")]), ToolboxError::Duplicate("a".into()));
    for name in ["a b", "", "2fa", "-a"] {
        assert_eq!(error(vec![named(name)]), ToolboxError::InvalidName(name.into()));
    }
    Toolbox::new([named("_2-a")]).unwrap();
    assert_eq!(error(vec![Tool::new("a", Effect::Read, async |n: u8| Ok(n))]), ToolboxError::NotAnObject("a".into()));
}

#[test]
fn a_search_ranks_names_above_descriptions() {
    let tools = [named("archive").with_description("Keeps an invoice."), named("send_invoice"), named("weather")];
    let tools = Toolbox::new(tools).unwrap();
    let found: Vec<_> = tools.search(&[], &[], "Invoices").iter().map(|tool| tool.name().to_owned()).collect();
    assert_eq!(found, ["send_invoice", "archive"]);
}

#[tokio::test]
async fn a_vague_search_lists_a_page_and_an_empty_one_lists_the_categories() {
    let search = |args| ToolCall::new("discover_tools", args);
    let model = script([vec![search(json!({})), search(json!({ "categories": ["nope"] }))]]);
    let tools = Toolbox::new((0..50).map(|n| named(&format!("tool_{n}")))).unwrap();
    let answers = answers(&finish(&Agent::new(model, tools)).await.messages);

    assert_eq!(answers[0]["tools"].as_array().unwrap().len(), 20);
    assert_eq!(answers[0]["hint"], "30 more match: narrow the search");
    assert_eq!(answers[1]["categories"], json!(["general"]));
}

#[tokio::test]
async fn a_tool_can_be_an_async_closure_that_captures() {
    let pool = String::from("a pool");
    let tool = Tool::new("look", Effect::Read, async move |Nothing {}| Ok(pool.len()));
    for _ in 0..2 {
        assert_eq!(tool.call_unrecorded("key", &json!({})).await.unwrap(), 6);
    }
}

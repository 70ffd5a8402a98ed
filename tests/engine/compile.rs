//! What `compile` refuses, and how graphs are drawn.

use std::time::Duration;

use throughline::prelude::*;

use crate::harness::{Job, chain, fails, mark, marks, nest};

#[test]
fn every_defect_is_reported_at_once_by_name() {
    let graph = chain(&["a", "b"])
        .add_node("a", mark)
        .add_node(END, mark)
        .add_node("island", mark)
        .add_worker("worker", async |_: u8| Ok(()))
        .add_edge("a", "typo")
        .add_edge("ghost", "b")
        .add_edge("a", "worker")
        .fan_out("a", "worker", |_| ["text".to_string()])
        .fan_out("a", "b", |_| [1])
        .add_conditional_edges("b", [""; 0], |_| END)
        .add_join(["a", "absent"], "b")
        .gate("b", Gate::before().on_reject("nowhere"))
        .interrupt_before("b")
        .interrupt_after("nobody")
        .policy("a", Policy::new().concurrency(0))
        .cache("a", Duration::ZERO, |number: &u8| *number);
    let defects = [
        "node `a` is added twice",
        "cannot be named `__end__`",
        "node `island` cannot be reached",
        "`typo`, which `a` leads to",
        "`ghost`, where an edge starts",
        "worker `worker` needs an input",
        "to `worker`, which takes `u8`",
        "to `b`, which is no worker",
        "the router after `b` declares no targets",
        "`absent`, which `b` joins",
        "`nowhere`, which `b` leads to",
        "node `b` has two gates",
        "`nobody`",
        "node `a` has a concurrency of 0",
        "node `a` does not read `u8`",
    ];
    fails(graph.compile(), ErrorKind::InvalidGraph, &defects);
    fails(marks(&["a"]).compile(), ErrorKind::InvalidGraph, &["nothing follows START"]);
}

#[test]
fn a_loop_needs_a_way_out() {
    let cycle = || chain(&["before", "a", "b"]);
    let endless = ["the loop through `a`, `b` has no way out"];
    fails(cycle().add_edge("b", "a").compile(), ErrorKind::InvalidGraph, &endless);
    // Both edges fire, so the one to END does not end the loop.
    fails(cycle().add_edge("b", "a").add_edge("b", END).compile(), ErrorKind::InvalidGraph, &endless);
    fails(cycle().add_conditional_edges("b", ["a", "b"], |_| "a").compile(), ErrorKind::InvalidGraph, &endless);

    cycle().add_conditional_edges("b", ["a", END], |_| "a").compile().unwrap();
    cycle().add_edge("b", "a").may_goto("a", [END]).compile().unwrap();
}

fn drawn() -> Graph<Job> {
    nest("inner", chain(&["x"]).interrupt_after("x"))
        .add_node("end \"]<b>#`\\\n&", mark)
        .add_node("ship", mark)
        .add_conditional_edges("inner", ["ship", END], |_| END)
        .gate("ship", Gate::before().on_reject("end \"]<b>#`\\\n&"))
        .compile()
        .unwrap()
}

#[test]
fn mermaid_marks_gates_conditions_and_subgraphs_and_escapes_names() {
    let expected = r#"flowchart TD
  n_start(["start"])
  n_0["end #34;#93;#60;b#62;#35;#96;#92; #38;"]
  subgraph n_1["inner"]
    n_1_start(["start"])
    n_1_0{{"x (gate after)"}}
    n_1_end(["end"])
    n_1_start --> n_1_0
    n_1_0 --> n_1_end
  end
  n_2{{"ship (gate before)"}}
  n_end(["end"])
  n_start --> n_1_start
  n_1_end -.-> n_2
  n_1_end -.-> n_end
  n_2 -.->|rejected| n_0
  n_0 --> n_end
  n_2 --> n_end
"#;
    assert_eq!(drawn().shape().to_mermaid(), expected);
}

#[test]
fn dot_marks_gates_conditions_and_subgraphs_and_escapes_names() {
    let dot = drawn().shape().to_dot();
    for line in [
        r#"n_0 [label="end \"]<b>#`\\ &amp;", shape=box]"#,
        r#"subgraph cluster_n_1 { label="inner""#,
        r#"n_2 [label="ship (gate before)", shape=hexagon]"#,
        "n_1_end -> n_2 [style=dotted]",
    ] {
        assert!(dot.lines().any(|drawn| drawn.trim() == line), "no `{line}` in:\n{dot}");
    }
}

#[test]
fn a_graph_that_routes_its_timeout_must_route_its_gates_too() {
    let graph = |gate: Gate<Job>| {
        let graph = chain(&["ship"]).add_node("refund", mark).on_timeout("refund");
        graph.gate("ship", gate.deadline(Duration::from_hours(48))).compile()
    };
    fails(graph(Gate::before()), ErrorKind::InvalidGraph, &["the gate at `ship` needs an `on_timeout`"]);
    graph(Gate::before().on_timeout("refund")).unwrap();
}

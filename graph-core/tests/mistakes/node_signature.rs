use serde::{Deserialize, Serialize};
use throughline::prelude::*;

#[derive(State, Clone, Serialize, Deserialize)]
struct Post {
    draft: String,
}

async fn borrows(_: &Post) -> Result<PostUpdate> {
    Ok(Post::update())
}

fn is_not_async(_: Arc<Post>) -> Result<PostUpdate> {
    Ok(Post::update())
}

async fn returns_the_state(post: Arc<Post>) -> Result<Post> {
    Ok(Post::clone(&post))
}

async fn has_no_result(_: Arc<Post>) -> PostUpdate {
    Post::update()
}

async fn wants_other_deps(_: Arc<Post>, _: Ctx, _: Arc<u8>) -> Result<()> {
    Ok(())
}

fn main() {
    let graph = || StateGraph::<Post>::new("post");
    _ = graph().add_node("a", borrows);
    _ = graph().add_node("b", is_not_async);
    _ = graph().add_node("c", returns_the_state);
    _ = graph().add_node("d", has_no_result);
    _ = graph().add_node("e", wants_other_deps);
}

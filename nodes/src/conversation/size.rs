//! How much room something takes in a request: the length of its JSON.

use std::borrow::Borrow;

use serde::Serialize;

use crate::{Message, Request};

pub(crate) fn size(value: &impl Serialize) -> usize {
    struct Count(usize);
    impl std::io::Write for Count {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let mut count = Count(0);
    serde_json::to_writer(&mut count, value).map_or(0, |()| count.0)
}

/// The [`size`] of a list of messages, without counting again what an earlier round did.
pub(crate) fn size_of_all(messages: &[impl Borrow<Message>]) -> usize {
    list_of(messages.iter().map(|message| message.borrow().size()))
}

fn list_of(sizes: impl Iterator<Item = usize>) -> usize {
    "[".len() + sizes.map(|size| size + ",".len()).sum::<usize>().max("]".len())
}

impl Message {
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Assistant(reply) => r#""role":"assistant","#.len() + reply.size(),
            Self::Tool(result) => r#""role":"tool","#.len() + result.size(),
            text => size(text),
        }
    }
}

impl Request {
    pub(crate) fn size(&self) -> usize {
        let schema = self.schema.as_ref().map_or(0, |schema| r#","schema":"#.len() + size(schema));
        let lists = size_of_all(&self.messages) + list_of(self.tools.iter().map(|tool| tool.size()));
        r#"{"system":,"messages":,"tools":}"#.len() + size(&self.system) + lists + schema
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Reply, Tool, ToolCall};

    #[test]
    fn remembered_sizes_are_those_of_the_json_even_after_a_change() {
        let call = ToolCall::new("look", json!({ "at": "a\n\"line\"" }));
        let messages = [Message::user("é"), Reply::calls([call.clone()]).by("m").into(), call.fail(json!([1]))];
        let mut request = Request::new("\t", messages).with_tools([Tool::ask_user().spec().clone()]);
        let before = request.clone();
        assert_eq!(before.size(), size(&before));

        let Message::Tool(result) = &mut request.messages[2] else { unreachable!() };
        (result.content, request.schema) = (json!("something longer"), Some(json!({})));
        assert_eq!(before.messages[2], call.fail(json!([1])));
        for request in [before, request, Request::default()] {
            assert_eq!(request.size(), size(&request));
        }
    }
}

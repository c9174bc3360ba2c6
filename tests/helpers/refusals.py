"""What real servers refuse. A rule takes a request's body, and gives a status and an error if it is refused."""

from itertools import pairwise

UNIONS = {"oneOf", "anyOf", "allOf"}


def _openai(message, param=None, code=None):
    return 400, {"error": {"message": message, "type": "invalid_request_error", "param": param, "code": code}}


def _anthropic(message):
    return 400, {"type": "error", "error": {"type": "invalid_request_error", "message": message}}


def _has_an_untyped_field(schema):
    inner = [*schema.get("properties", {}).values(), *([schema["items"]] if "items" in schema else [])]
    return not schema.keys() & {"type", "$ref", "enum", "anyOf"} or any(map(_has_an_untyped_field, inner))


def responses(body):
    if body.get("max_output_tokens", 16) < 16:
        return _openai("Invalid 'max_output_tokens': integer below minimum value.", "max_output_tokens")
    if "stop" in body:
        return _openai("Unknown parameter: 'stop'.", "stop", "unknown_parameter")
    if any(UNIONS & tool["parameters"].keys() for tool in body.get("tools", ())):
        return _openai("Invalid schema for function: it must not have 'oneOf'/'anyOf'/'allOf' at the top level.")
    form = body.get("text", {}).get("format", {})
    if form.get("strict") and _has_an_untyped_field(form["schema"]):
        return _openai("Invalid schema for response_format 'reply': schema must have a 'type' key.")
    return None


def anthropic(body):
    thinking = body.get("thinking", {})
    if any(UNIONS & tool["input_schema"].keys() for tool in body.get("tools", ())):
        return _anthropic(
            "tools.0.custom.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level"
        )
    if thinking.get("budget_tokens", 0) >= body["max_tokens"]:
        return _anthropic("`max_tokens` must be greater than `thinking.budget_tokens`.")
    if thinking.get("type") == "enabled" and body.get("temperature", 1) != 1:
        return _anthropic("`temperature` may only be set to 1 when thinking is enabled.")
    if not all(stop.strip() for stop in body.get("stop_sequences", ())):
        return _anthropic("stop_sequences: each stop sequence must contain non-whitespace")
    return None


def newest_claude(body):
    if "temperature" in body:
        return _anthropic("`temperature` is deprecated for this model.")
    if body.get("tool_choice", {}).get("type") in ("any", "tool"):
        return _anthropic('tool_choice: type "tool" and "any" are not supported for this model.')
    return None


def openai_reasoning_model(body):
    """On either API, at OpenAI or at Azure."""
    if "max_tokens" in body:
        said = (
            "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
        )
        return _openai(said, "max_tokens", "unsupported_parameter")
    if body.get("temperature", 1) != 1:
        said = "Unsupported value: 'temperature' does not support 0 with this model."
        return _openai(said, "temperature", "unsupported_value")
    if "stop" in body:
        return _openai(
            "Unsupported parameter: 'stop' is not supported with this model.", "stop", "unsupported_parameter"
        )
    return None


def openai_plain_model(body):
    if body.get("reasoning", {}).get("effort"):
        said = "Unsupported parameter: 'reasoning.effort' is not supported with this model."
        return _openai(said, "reasoning.effort", "unsupported_parameter")
    if body.get("text", {}).get("verbosity", "medium") != "medium":
        said = "Unsupported value: 'low' is not supported with the 'gpt-4o' model. Supported values are: 'medium'."
        return _openai(said, "text.verbosity", "unsupported_value")
    return None


def mistral(body):
    if "seed" in body:
        fault = {
            "type": "extra_forbidden",
            "loc": ["body", "seed"],
            "msg": "Extra inputs are not permitted",
            "input": 7,
        }
        return 422, {"object": "error", "message": {"detail": [fault]}, "type": "invalid_request_error"}
    if ("tool", "user") in pairwise(turn["role"] for turn in body["messages"]):
        said = "Unexpected role 'user' after role 'tool'"
        return 400, {"object": "error", "message": said, "type": "invalid_request_message_order", "code": "3230"}
    return None


def deepseek(body):
    if body.get("response_format", {}).get("type") == "json_schema":
        return _openai("This response_format type is unavailable now", code="invalid_request_error")
    return None


def vllm(context):
    def rule(body):
        if body["max_tokens"] >= context:
            return _openai(f"This model's maximum context length is {context} tokens. However, you requested more.")
        return None

    return rule


def first(path, body, rules):
    own = {"/responses": [responses], "/v1/messages": [anthropic]}.get(path, [])
    return next(filter(None, (rule(body) for rule in (*own, *rules))), None)

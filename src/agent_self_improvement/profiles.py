"""The built-in profiles. Each names a registered factory for every family."""

from agent_self_improvement.contracts.components.factories import RuntimeProfile

DEFAULT = RuntimeProfile(
    factories={
        "persistence_factory": "sql",
        "llm_factory": "providers",
        "prompt_factory": "chat_prompts",
        "tool_factory": "function_tools",
        "context_factory": "ranked_context",
        "workflow_factory": "yaml_workflows",
        "evaluation_factory": "scorers",
        "improvement_factory": "proposers",
        "reporting_factory": "file_reports",
    }
)
GEMINI_FLASH_LITE = DEFAULT.model_copy(update={"model": "gemini:gemini-3.5-flash-lite"})
LOCAL = DEFAULT.model_copy(update={"model": "local:HuggingFaceTB/SmolLM2-360M-Instruct"})

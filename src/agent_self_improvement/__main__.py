from agent_self_improvement.entrypoints.cli import main

main()

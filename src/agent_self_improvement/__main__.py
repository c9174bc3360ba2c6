from agent_self_improvement.cli import main

main()

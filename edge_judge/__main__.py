from edge_judge.cli import main

main()

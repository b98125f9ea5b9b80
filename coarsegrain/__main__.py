from coarsegrain.cli import main

main()

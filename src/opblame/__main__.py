from opblame.cli.main import main

main()

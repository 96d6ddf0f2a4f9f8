from mcweather.cli import main

main()

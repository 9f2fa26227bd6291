from stepseg.cli import main

raise SystemExit(main())

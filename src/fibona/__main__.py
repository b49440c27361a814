from fibona.cli import main

raise SystemExit(main())

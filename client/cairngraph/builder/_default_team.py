"""The agents that a tenant starts with. From then on they are its own nodes, to edit at will."""

from typing import Final

from cairngraph.builder._records import Agent

_SOURCES: Final = ["*.py", "*.js", "*.mjs", "*.cjs"]
_TESTS: Final = ["test_*.py", "*/test_*.py", "*_test.py", "*.test.js", "*.test.[cm]js"]

# An agent that is not required is picked by the words of its description, so it has few others.
AGENTS: Final = (
    Agent(
        "IdeationAgent",
        "planning",
        description="Goals, users, scope and requirements of a product",
        instructions="Turn the request into numbered requirements that a test could confirm. Say"
        " what is left out. Add no feature that nobody asked for.",
        required=True,
        delivers=["docs/requirements.md"],
    ),
    Agent(
        "ArchitectureAgent",
        "planning",
        description="Architecture: the language, the modules and how they fit together",
        instructions="Choose Python or Node, and the fewest modules that meet the requirements."
        " Name each file and its one job. Write no code yet.",
        required=True,
        delivers=["docs/architecture.md"],
    ),
    Agent(
        "DatabaseAgent",
        "design",
        description="Database, storage, persistence, SQL, SQLite, schema, tables, records",
        instructions="Design what is stored: each table or file, its keys and its constraints."
        " With Python, prefer SQLite, and write the schema as SQL too.",
        delivers=["docs/data.md"],
    ),
    Agent(
        "APIDevelopmentAgent",
        "design",
        description="API and interface: functions, commands or HTTP routes, and their errors",
        instructions="Specify every public function, command or route: its name, arguments, result"
        " and errors. The code and the tests will each be written from this, so be exact.",
        required=True,
        delivers=["docs/interface.md"],
    ),
    Agent(
        "BackendDevelopmentAgent",
        "implementation",
        description="Backend code: the logic, the server, the library or the command",
        instructions="Implement the interface in full, with no placeholder. Validate input."
        " Importing a module must start nothing.",
        required=True,
        delivers=_SOURCES,
    ),
    Agent(
        "FrontendDevelopmentAgent",
        "implementation",
        description="Frontend, UI, browser, website, web page, HTML, CSS, dashboard",
        instructions="Write the pages in plain HTML, CSS and JavaScript, against the interface."
        " Label every control, and never insert a user's text as HTML.",
        delivers=["*.html"],
    ),
    Agent(
        "InfrastructureDevelopmentAgent",
        "implementation",
        description="Infrastructure, Docker, container, Compose, Kubernetes, cloud, hosting",
        instructions="Write a Dockerfile that runs the project as an unprivileged user, with its"
        " settings in environment variables, and any other manifest that the request asks for.",
        delivers=["Dockerfile"],
    ),
    Agent(
        "UnittestAgent",
        "testing",
        description="Unit tests of each function, with edge cases",
        instructions="Test each public function, with its edge cases and errors. Take the expected"
        " values from the requirements, and not from what the code does now.",
        required=True,
        delivers=_TESTS,
    ),
    Agent(
        "IntegrationTestAgent",
        "testing",
        description="Integration tests of the whole, end to end",
        instructions="In a file of your own, test the main uses from end to end, as a user would."
        " A server listens on 127.0.0.1, port 0, and its test stops it.",
        required=True,
        delivers=_TESTS,
    ),
    Agent(
        "SecurityQAAgent",
        "testing",
        description="Security review: injection, secrets, permissions and unsafe input",
        instructions="Look for injection, path traversal, secrets in code and unchecked input. Mend"
        " what you find, and record what you looked at and what risk remains.",
        required=True,
        delivers=["docs/security.md"],
    ),
    Agent(
        "DeploymentAgent",
        "release",
        description="Deployment: packaging, settings, and how to install and upgrade",
        instructions="Write the package's manifest, and say how to install, configure and start it."
        " Do not change the code.",
        required=True,
        delivers=["pyproject.toml", "package.json"],
    ),
    Agent(
        "DocumentationAgent",
        "release",
        description="Documentation for a new user",
        instructions="Say what the project is, how to run it and its tests, and what it does not"
        " do. Describe only what the code has. Do not change the code.",
        required=True,
        delivers=["README.md"],
    ),
)

# The first cannot work without the second, which is brought into the build.
DEPENDS_ON: Final = (
    ("ArchitectureAgent", "IdeationAgent"),
    ("DatabaseAgent", "ArchitectureAgent"),
    ("APIDevelopmentAgent", "ArchitectureAgent"),
    ("BackendDevelopmentAgent", "APIDevelopmentAgent"),
    ("FrontendDevelopmentAgent", "BackendDevelopmentAgent"),
    ("InfrastructureDevelopmentAgent", "BackendDevelopmentAgent"),
    ("UnittestAgent", "BackendDevelopmentAgent"),
    ("IntegrationTestAgent", "BackendDevelopmentAgent"),
    ("SecurityQAAgent", "BackendDevelopmentAgent"),
    ("DeploymentAgent", "BackendDevelopmentAgent"),
)
# The first works after the second, if the build has both.
FOLLOWS_IN_SEQUENCE: Final = (
    ("APIDevelopmentAgent", "DatabaseAgent"),
    ("InfrastructureDevelopmentAgent", "FrontendDevelopmentAgent"),
    ("IntegrationTestAgent", "UnittestAgent"),
    ("SecurityQAAgent", "IntegrationTestAgent"),
    ("DocumentationAgent", "DeploymentAgent"),
)

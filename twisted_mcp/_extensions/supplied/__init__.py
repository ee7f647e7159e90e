"""Extensions that an application supplies, as providers of `IExtension`.

`method` makes an entry of each of their functions, so that it is checked, limited and run as a
tool's is. `extension` presents each provider to the core as an `Extension`.
"""

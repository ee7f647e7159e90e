"""Each caller's own credentials for an upstream: a login there, or keys that the caller types.

Such an upstream has no instance that lists for all. A caller's own lists for that caller, once
there are credentials to open it with. They come only through our page, which `_signin` serves to
a browser that is signed in, and never through a host.

    needs      what an entry asks of each caller, and which keys are safe where it puts them
    client     reads an entry's "oauth"
    vault      what is stored for a caller, in the store of `_signin`
    opening    opens an instance with those, and keeps them out of all that it says
    asking     brings an instance up to date before each request, and gives the link if it lacks
    logins     our client's OAuth steps, split over a browser's two requests
    page       shows a person their connections, and takes, replaces and removes each

Each change on the page gives the credentials a new version. A request looks that up before it uses
an instance, so no process goes on with what has been replaced.

It meets the gateway in four places: before a list, a read or a call; in a list of tools, to which
it adds the one that gives the link; as a `Source.opener`; and around the handler, to ask again
after a refusal and send once more.
"""

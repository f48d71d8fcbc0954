# A node's word that it has finished with one message, which a lock-step replay waits for.

string handled                # The topic that the message came on.
string[] published            # The topic of each message sent in answer.
